"""Reproduce Tables 2 to 5 of the pivot paper. docs/pivot.md describes the method.

Models and captions are cached in --work, so the same command resumes after an interruption.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cyclopts
from tables import (
    TestSet,
    configure_logging,
    drop_unused_keys,
    load_or_compute_json,
    parse_overrides,
    print_table,
    train_cached_model,
)

import stylecap
from stylecap.artifacts.serialization import compute_model_version
from stylecap.config import (
    DlnSettings,
    PivotSettings,
    flatten_settings,
    merge_settings,
    parse_settings,
)
from stylecap.config.presets import load_preset
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.parallel import read_aligned
from stylecap.data.readers.skipped import SkipCounts
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.evaluation.metrics.translation import compute_translation_scores
from stylecap.inference.captioner import Captioner
from stylecap.inference.translator import Translator
from stylecap.io.hashing import compute_digest

LOWER_BOUND = "Plain pipeline (lower bound)"
UPPER_BOUND = "The paper's captioner on English (upper bound)"
EXTERNAL_PIPELINE = "Pipeline with an external translator"
CONNECTION_TERMS = {
    LOWER_BOUND: {"pivot_term": False, "target_term": False},
    "Eq. 14 alone": {"pivot_term": True, "target_term": False},
    "Both terms": {"pivot_term": True, "target_term": True},
}
BLEU_COLUMNS = "bleu_1", "bleu_2", "bleu_3", "bleu_4"
SELF_BLEU_COLUMNS = "self_bleu_2", "self_bleu_3", "self_bleu_4", "self_bleu_5"


def main(
    *,
    images: Path,
    captions: Path,
    source: Path,
    target: Path,
    text: Path,
    english: tuple[Path, Path],
    chinese_test: tuple[Path, Path],
    pairs_test: tuple[Path, Path],
    test: list[tuple[str, Path, Path, int]],
    work: Path,
    outside: Path | None = None,
    ours: tuple[Path, Path] | None = None,
    preset: Literal["fluent", "small"] = "fluent",
    minutes: float = 20,
    paper_minutes: float = 40,
    joint_steps: int = 600,
    workers: int = 2,
    set_: list[str] | None = None,
    set_ours: list[str] | None = None,
) -> None:
    """Train the paper's models and stylecap's default route, and print the tables.

    Args:
        images: The directory of training images.
        captions: Their Chinese captions.
        source: Chinese sentences.
        target: Their English translations.
        text: English captions of other images.
        english: An image directory and its English captions, which train the upper bounds.
        chinese_test: An image directory and its Chinese captions, for Table 2.
        pairs_test: Chinese sentences and their translations, for Table 3.
        test: A name, an image directory, its English captions, and the number of highest ids to
            score (0 for all). May be repeated.
        work: The cache directory for models and captions.
        outside: An external system's translation of WORK/pivot-sentences.txt, which this writes.
        ours: Trained models of the default route and of its upper bound, to skip their training.
        preset: The preset of the default route and of its upper bound.
        minutes: The time budget of each of those two.
        paper_minutes: The time budget of the paper's stages. The joint stage uses --joint-steps
            instead of its fraction.
        joint_steps: The number of joint steps for each choice of connection terms.
        workers: The number of Ray Train workers.
        set_: KEY=VALUE, for the paper's pivot models, and for their upper bound if it uses KEY.
        set_ours: KEY=VALUE, for the default route, and for its upper bound if it uses KEY.
    """
    configure_logging()
    train_model = partial(train_cached_model, work, workers)
    pivot_data = {
        "images": [images],
        "captions": [captions],
        "source": source,
        "target": target,
        "text": text,
    }
    english_data = {"images": [english[0]], "captions": [english[1]]}

    paper_overrides = parse_overrides(set_)
    paper_values = merge_settings(
        pivot_data, {"preset": "paper", "minutes": paper_minutes}, paper_overrides
    )
    models = {
        system: train_model(PivotSettings, paper_values, {"joint": {"steps": joint_steps} | terms})
        for system, terms in CONNECTION_TERMS.items()
    }

    # The upper bound has the configuration and the time budget of the pivot's Chinese captioner.
    time_fractions = parse_settings(PivotSettings, paper_values, {"out": work}).time_fractions
    paper_defaults = load_preset(PivotSettings.PRESET_FILE, "paper").settings
    upper_bound_values = _select_captioner_keys("paper", paper_defaults, paper_overrides)
    upper_bound_values |= {"preset": "paper", "minutes": paper_minutes * time_fractions.decoder}
    models[UPPER_BOUND] = train_model(DlnSettings, english_data, upper_bound_values)

    route_values = {"preset": preset, "minutes": minutes} | parse_overrides(set_ours)
    models["Our default route"], models["Our captioner on English"] = ours or (
        train_model(PivotSettings, pivot_data, route_values),
        train_model(DlnSettings, english_data, _select_captioner_keys(preset, route_values)),
    )

    _print_chinese_captioner_table(models[LOWER_BOUND], TestSet.from_files(*chinese_test), work)
    _print_translator_table(models[LOWER_BOUND] / "translator", *pairs_test)

    test_sets = {
        name: TestSet.from_files(image_directory, captions_path, max_images)
        for name, image_directory, captions_path, max_images in test
    }
    pivot_captions = {
        name: _get_captions(models[LOWER_BOUND], test_set, work, "pivot")
        for name, test_set in test_sets.items()
    }
    translations = _read_external_translations(pivot_captions, outside, work)
    for name, test_set in test_sets.items():
        predictions = {
            system: _get_captions(model_directory, test_set, work)
            for system, model_directory in models.items()
        }
        if translations:
            predictions[EXTERNAL_PIPELINE] = [translations[line] for line in pivot_captions[name]]
        _print_comparison_tables(name, predictions, test_set)


def _select_captioner_keys(preset: str, *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Return those pivot settings in `layers` that `train dln` uses with `preset`."""
    captioner_keys = dict(DlnSettings.iterate_keys())
    values = flatten_settings(merge_settings(*layers))
    captioner_values = {key: values[key] for key in values if key in captioner_keys}
    return drop_unused_keys(DlnSettings, preset, captioner_values)


def _get_captions(
    model_directory: Path,
    test_set: TestSet,
    work_directory: Path,
    field: Literal["caption", "pivot"] = "caption",
) -> list[str]:
    """Return the cached plain captions of `test_set`, or the pivot captions that they translate."""

    def generate_records() -> list[dict[str, str]]:
        captioner = stylecap.load(model_directory)
        assert isinstance(captioner, Captioner)
        requests = test_set.prepare_requests(captioner)
        captions = captioner.generate((request, "plain") for request in requests)
        return [{"caption": caption, "pivot": caption.pivot} for caption in captions]

    digest = compute_digest(compute_model_version(model_directory), test_set.references)[:12]
    records = load_or_compute_json(work_directory / f"captions-{digest}.json", generate_records)
    return [record[field] for record in records]


def _read_external_translations(
    pivot_captions: Mapping[str, Sequence[str]],
    translations_path: Path | None,
    work_directory: Path,
) -> dict[str, str]:
    """Write the distinct `pivot_captions` to a file, and map each to its external translation."""
    sentences = sorted({caption for captions in pivot_captions.values() for caption in captions})
    sentences_path = work_directory / "pivot-sentences.txt"
    sentences_path.write_text("\n".join(sentences) + "\n", "utf-8")
    if not translations_path:
        print(f"\nTo add an external translator, pass its output on {sentences_path} as --outside.")
        return {}
    return dict(read_aligned(sentences_path, translations_path, ReadOptions(), SkipCounts()))


def _print_chinese_captioner_table(
    model_directory: Path, test_set: TestSet, work_directory: Path
) -> None:
    captions = _get_captions(model_directory, test_set, work_directory, "pivot")
    scores = CaptionEvaluator(test_set.references, "zh").compute_scores("plain", captions)
    print_table("Table 2: the Chinese captioner", {"Ours": scores}, [*BLEU_COLUMNS, "cider"])


def _print_translator_table(model_directory: Path, source_path: Path, target_path: Path) -> None:
    translator = stylecap.load(model_directory)
    assert isinstance(translator, Translator)
    pairs = list(read_aligned(source_path, target_path, ReadOptions(), SkipCounts()))
    scores = compute_translation_scores(translator, pairs)
    scores["token_accuracy"] *= 100
    columns = ["token_accuracy", "perplexity", "bleu_lowercase"]
    print_table("Table 3: the translator", {"Ours": scores}, columns, scale=1)


def _print_comparison_tables(
    test_name: str, predictions: Mapping[str, Sequence[str]], test_set: TestSet
) -> None:
    """Print Table 4, the CIDEr gain from each connection term with its interval, and Table 5."""
    evaluator = CaptionEvaluator(test_set.references, "en")
    scores = {
        system: evaluator.compute_scores("plain", captions)
        for system, captions in predictions.items()
    }
    print_table(f"Table 4: {test_name}", scores, [*BLEU_COLUMNS, "meteor", "cider"])

    gains, baseline_cider = {}, scores[LOWER_BOUND]["cider"]
    for system in list(CONNECTION_TERMS)[1:]:
        cider = scores[system]["cider"]
        low, high = cider.compute_confidence_interval(baseline_cider)
        gains[system] = {"gain": float(cider) - float(baseline_cider), "2.5%": low, "97.5%": high}
    print_table(f"CIDEr over the plain pipeline: {test_name}", gains, ["gain", "2.5%", "97.5%"])

    first_references = [references[0] for references in test_set.references]
    human_scores = evaluator.compute_scores("plain", first_references, java=False)
    diversity_scores = scores | {"One person's captions": human_scores}
    print_table(f"Table 5: {test_name}", diversity_scores, SELF_BLEU_COLUMNS)


if __name__ == "__main__":
    cyclopts.run(main)
