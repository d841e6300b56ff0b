"""Reproduce Tables 1 to 3 of the DLN paper. docs/paper.md describes the method.

Models and captions are cached in --work, so the same command resumes after an interruption.
"""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import torch
from dln_baselines import (
    DECODER_CLASSES,
    sample_random_nouns,
    train_baseline,
    train_neural_storyteller,
)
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
from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import load_captioner
from stylecap.config import AddStyleSettings, DlnSettings, merge_settings, parse_settings
from stylecap.data.readers.captions import read_captions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.data.readers.style_text import get_style_names
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.inference.captioner import Captioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.loading import build_captioner
from stylecap.io.hashing import compute_digest

PLAIN_CAPTIONING_SYSTEMS = "StyleNet", "DLN-RNN", "DLN", "small", "fluent"
SYSTEMS = "Random", "Neural Storyteller", *PLAIN_CAPTIONING_SYSTEMS
DLN_MULTI_STYLES = "fairy_tales", "romance", "lyrics"
STYLE_COLUMNS = "strength", "cs", "t", "p", "r", "n_p", "n_r"

STRENGTH_GRID = 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2
STRENGTH_RESOLUTION = 0.04
# Transfer accuracy above the target lowers content similarity, so the search also bounds it above.
TARGET_ACCURACY, ACCURACY_TOLERANCE = 0.9, 0.03
RELATIVE_STEP_TIMES = {"small": 1.5}  # on a CPU, in DLN steps
STORYTELLER_MEAN_CAPTION_COUNT = 2000

CaptionsBySpec = dict[str, list[str]]
Job = list[tuple[str, str]]
"""The (system, style) pairs that one process evaluates in order."""


@dataclass(frozen=True)
class Experiment:
    """Trains each system on each style with the same `overrides`, and captions `test_set`."""

    overrides: dict[str, Any]
    style_paths: dict[str, Path]
    test_set: TestSet
    work_directory: Path

    def get_captions(self, system: str, style: str) -> CaptionsBySpec:
        """Return the cached test captions of `system`: plain if it has those, then in `style`."""
        digest = compute_digest(self.overrides, self.test_set.references)[:8]
        cache_path = self.work_directory / f"{system}-{style}-{digest}.json"
        return load_or_compute_json(cache_path, partial(self._generate_captions, system, style))

    def run_job(self, job: Job) -> None:
        """Cache the captions of each system and style in `job`."""
        for system, style in job:
            self.get_captions(system, style)

    def _generate_captions(self, system: str, style: str) -> dict[str, Sequence[str]]:
        if system == "Random":
            (corpus,) = load_style_corpora([self.style_paths[style]], "en")
            return {style: sample_random_nouns(corpus, self.test_set.references)}
        if system == "Neural Storyteller":
            test_captions = self.get_captions("DLN", style)["plain"]
            records = read_captions(self.overrides["captions"][0])[:STORYTELLER_MEAN_CAPTION_COUNT]
            train_captions = [record.captions[0] for record in records]
            settings = self._build_paper_settings(style)
            model, requests = train_neural_storyteller(settings, test_captions, train_captions)
            return {style: build_captioner(model).generate(product(requests, [style]))}
        captioner = build_captioner(self._load_model(system, style))
        requests = self.test_set.prepare_requests(captioner)
        plain_captions = captioner.generate(product(requests, ["plain"]))
        strength, styled_captions = self._search_strength(captioner, requests, style)
        return {"plain": plain_captions, f"{style}:{strength}": styled_captions}

    def _search_strength(
        self, captioner: Captioner, requests: Sequence[GenerationRequest], style: str
    ) -> tuple[float, Sequence[str]]:
        """Return the lowest strength that reaches `TARGET_ACCURACY`, and its captions.

        If none reaches it, return the strength with the highest transfer accuracy.
        """
        corpora = load_style_corpora([self.style_paths[style]], "en")
        evaluator = CaptionEvaluator(self.test_set.references, "en", corpora)
        captions: dict[float, Sequence[str]] = {}
        accuracies: dict[float, float] = {}

        def reaches_target(strength: float) -> bool:
            captions[strength] = captioner.generate(product(requests, [f"{style}:{strength}"]))
            accuracies[strength] = evaluator.compute_transfer_accuracy(style, captions[strength])
            return accuracies[strength] >= TARGET_ACCURACY

        high = next(filter(reaches_target, STRENGTH_GRID), None)
        high = high or max(accuracies, key=accuracies.__getitem__)
        low = max((strength for strength in accuracies if strength < high), default=high)
        max_accuracy = TARGET_ACCURACY + ACCURACY_TOLERANCE
        while accuracies[high] > max_accuracy and high - low > STRENGTH_RESOLUTION:
            middle = round((low + high) / 2, 2)
            low, high = (low, middle) if reaches_target(middle) else (middle, high)
        return high, captions[high]

    def _load_model(self, system: str, style: str) -> CaptionerArtifact:
        if system in DECODER_CLASSES:
            return train_baseline(self._build_paper_settings(style), system)
        if system == "DLN-Multi":
            return load_captioner(self._dln_multi_directory)
        return load_captioner(self._train_preset("paper" if system == "DLN" else system, style))

    def _train_preset(self, preset: str, style: str) -> Path:
        shared_overrides = drop_unused_keys(DlnSettings, preset, self.overrides)
        preset_overrides: dict[str, Any] = {"preset": preset, "styles": [self.style_paths[style]]}
        if preset in RELATIVE_STEP_TIMES and (steps := self.overrides["decoder"].get("steps")):
            scaled_steps = int(int(steps) / RELATIVE_STEP_TIMES[preset])
            preset_overrides["decoder.steps"] = max(1, scaled_steps)
        if preset == "fluent":  # its styles take a fixed number of steps
            preset_overrides["decoder.steps"] = None
        return train_cached_model(
            self.work_directory, 0, DlnSettings, shared_overrides, preset_overrides
        )

    @cached_property
    def _dln_multi_directory(self) -> Path:
        first_style, *added_styles = DLN_MULTI_STYLES
        directory = self._train_preset("paper", first_style)
        overrides = drop_unused_keys(AddStyleSettings, "paper", self.overrides)
        for style in added_styles:
            output_directory = directory.with_name(f"{directory.name}-{style}")
            if not output_directory.exists():
                styles = [self.style_paths[style]]
                stylecap.add_style(directory, **overrides, styles=styles, out=output_directory)
            directory = output_directory
        return directory

    def _build_paper_settings(self, style: str) -> DlnSettings:
        return parse_settings(
            DlnSettings,
            drop_unused_keys(DlnSettings, "paper", self.overrides),
            {"preset": "paper", "styles": [self.style_paths[style]], "out": self.work_directory},
        )


def main(
    *,
    images: Path,
    captions: Path,
    test: tuple[Path, Path],
    styles: Annotated[list[Path], cyclopts.Parameter(consume_multiple=True)],
    work: Path,
    split: Path | None = None,
    test_split: Path | None = None,
    minutes: float = 5,
    steps: int | None = None,
    jobs: int = 1,
    set_: list[str] | None = None,
) -> None:
    """Train the paper's systems and stylecap's presets, and print the tables.

    Args:
        images: The directory of training images.
        captions: Their plain captions or paragraphs.
        test: The directory of test images, and their captions.
        styles: The style corpora. DLN-Multi requires fairy_tales, romance and lyrics among them.
        work: The cache directory for models and captions.
        split: The split or list of training images. The default is all images.
        test_split: The split or list of test images. The default is all images.
        minutes: The time budget for each system and style.
        steps: The steps of each decoder, instead of --minutes. Slower decoders get fewer.
        jobs: The number of concurrent training processes, each on one core.
        set_: KEY=VALUE, for every system that uses KEY.
    """
    overrides = merge_settings(
        {"images": [images], "captions": [captions], "split": split, "minutes": minutes},
        {"calibration.photos": 0, "decoder.steps": steps},
        parse_overrides(set_),
    )
    style_paths = dict(zip(get_style_names(styles), styles, strict=True))
    test_set = TestSet.from_files(*test, split=test_split)
    experiment = Experiment(overrides, style_paths, test_set, work)
    multi_styles = DLN_MULTI_STYLES if style_paths.keys() >= set(DLN_MULTI_STYLES) else ()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, _initialize_worker, (jobs,)) as pool:
        list(pool.map(experiment.run_job, _list_jobs(list(style_paths), multi_styles)))
    _print_tables(experiment, multi_styles)


def _list_jobs(styles: Sequence[str], multi_styles: Sequence[str]) -> list[Job]:
    """Return independent jobs. A system that depends on a DLN model follows it in the same job."""
    jobs = []
    for style in styles:
        job = [(system, style) for system in ("DLN", "Neural Storyteller", "Random")]
        if style == DLN_MULTI_STYLES[0]:
            job += product(["DLN-Multi"], multi_styles)
        jobs.append(job)
    return jobs + [[pair] for pair in product(("fluent", "small", "DLN-RNN", "StyleNet"), styles)]


def _initialize_worker(process_count: int) -> None:
    configure_logging()
    if process_count > 1:
        torch.set_num_threads(1)


def _print_tables(experiment: Experiment, multi_styles: Sequence[str]) -> None:
    styles = list(experiment.style_paths)
    corpora = load_style_corpora(list(experiment.style_paths.values()), "en")
    evaluator = CaptionEvaluator(experiment.test_set.references, "en", corpora)

    def score_styled_captions(system: str, style: str) -> dict[str, Any]:
        *_, (spec, captions) = experiment.get_captions(system, style).items()
        strength = float(spec.partition(":")[2] or 1)
        return {"strength": strength, **evaluator.compute_scores(spec, captions, java=False)}

    for style in styles:
        styled_scores = {system: score_styled_captions(system, style) for system in SYSTEMS}
        print_table(f"Table 1: {style}", styled_scores, STYLE_COLUMNS, scale=1)

    plain_scores = {}
    for system in PLAIN_CAPTIONING_SYSTEMS:
        plain_captions = experiment.get_captions(system, styles[0])["plain"]
        plain_scores[system] = evaluator.compute_scores("plain", plain_captions)
    print_table("Table 2", plain_scores, ["bleu_3", "bleu_4", "meteor", "cider"])

    multi_scores = {
        f"{system}, {style}": score_styled_captions(system, style)
        for style, system in product(multi_styles, ("DLN-Multi", "DLN"))
    }
    print_table("Table 3", multi_scores, STYLE_COLUMNS[:3], scale=1)


if __name__ == "__main__":
    cyclopts.run(main)
