"""`stylecap train pivot`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

import stylecap
from stylecap.cli.flags import DATA_GROUP, Paths, RunFlags, collect_overrides
from stylecap.cli.synthetic_defaults import get_model_type, get_run_defaults, log_synthetic_fallback
from stylecap.errors import ConfigError

DATA_KEYS = "images", "captions", "source", "target", "pairs", "text", "styles", "dictionary"


@Parameter(name="*", group=DATA_GROUP)
@dataclass(frozen=True)
class PivotFlags:
    """The data and the preset of a captioner for a new language.

    Args:
        images: The directory of training images. Give one for all --captions, or one for each.
        captions: The images' captions, in the source language. Repeatable.
        source: The source sentences of a parallel corpus, one on each line.
        target: The translations of --source, in the same order.
        pairs: One file of sentence pairs, instead of --source and --target: TSV, CSV or JSON Lines.
        columns: The source column and the target column of --pairs, by name or number, such as 2,1.
        text: Unpaired captions in the target language. Their images are not needed.
        languages: The ISO 639 codes of the source and target languages. Defaults to zh-en.
        dictionary: A bilingual dictionary: CC-CEDICT, or a table of words and their translations.
        translator: A trained translator, as a directory or a Hugging Face Hub name. It makes the
            sentence pairs and --text optional. With --preset paper, it replaces the stage nmt.
        styles: One target-language text corpus for each style, as a file or a directory.
        preset: The architecture and its default hyperparameters. fluent, the default for an
            English target, adapts a pretrained language model. small, the default for other
            targets, trains an LSTM from scratch. paper is the pivot paper's joint model.
        captioner: With --preset paper, a trained captioner that replaces the stage decoder.
        autoencoder: With --preset paper, a trained pivot model whose autoencoder replaces the stage
            autoencoding.
        split: Train on a subset of the images: a split's name, or a file that lists image names.
        caption_columns: The image column and the caption column, by name or number, such as 1,3.
        valid_images: The directory of validation images.
        valid_captions: The validation captions, in the source language.
        valid_source: With --preset paper, the validation source sentences.
        valid_target: The translations of --valid-source.
    """

    images: list[Path] | None = None
    captions: list[Path] | None = None
    source: Path | None = None
    target: Path | None = None
    pairs: Path | None = None
    columns: str | None = None
    text: Path | None = None
    languages: str | None = None
    dictionary: Path | None = None
    translator: Path | None = None
    styles: Paths = None
    preset: Literal["fluent", "small", "paper"] | None = None
    captioner: Path | None = None
    autoencoder: Path | None = None
    split: Path | None = None
    caption_columns: str | None = None
    valid_images: Path | None = None
    valid_captions: Path | None = None
    valid_source: Path | None = None
    valid_target: Path | None = None


def train_pivot(*, flags: PivotFlags | None = None, run_flags: RunFlags | None = None) -> None:
    """Train a captioner for a target language, from images captioned in another language.

    Prints the model directory. Without data, trains the preset small on the built-in synthetic
    dataset. After a crash or Ctrl-C, the same command resumes from the last checkpoint.
    """
    from stylecap.config import PivotSettings, parse_settings

    print(stylecap.train(parse_settings(PivotSettings, build_overrides(flags, run_flags))))


def build_overrides(flags: PivotFlags | None, run_flags: RunFlags | None) -> dict[str, Any]:
    """Return the user's settings, with the synthetic dataset's defaults if they name no data."""
    overrides = collect_overrides(run_flags, **asdict(flags or PivotFlags()))
    if not any(overrides.get(key) for key in DATA_KEYS):
        log_synthetic_fallback()
        return apply_synthetic_defaults(overrides)
    if not overrides.get("captions"):
        raise ConfigError("--images and --captions are required.")
    return overrides


def apply_synthetic_defaults(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `overrides` over the synthetic dataset's files and hyperparameters."""
    from stylecap.config import PivotSettings, merge_settings
    from stylecap.data.synthetic import PIVOT_OVERRIDES, load_synthetic_dataset

    source_language, _, target_language = str(overrides.get("languages", "zh-en")).partition("-")
    model_type = get_model_type(PivotSettings, overrides)
    dataset = load_synthetic_dataset()
    style_corpora = dataset.get_input_settings(target_language)["styles"]
    inputs: dict[str, Any] = dataset.get_input_settings(source_language) | {
        "source": dataset.get_pairs_path(source_language),
        "target": dataset.get_pairs_path(target_language),
        "text": dataset.get_pairs_path(target_language),
        "styles": style_corpora if PivotSettings.is_key_used("styles", model_type) else [],
    }
    hyperparameters_by_model_type = {
        "keyword_lstm": PIVOT_OVERRIDES["small"],
        "pivot_pipeline": PIVOT_OVERRIDES["paper"],
    }
    hyperparameters = hyperparameters_by_model_type.get(model_type, {})
    return merge_settings(inputs, hyperparameters, get_run_defaults(overrides), overrides)
