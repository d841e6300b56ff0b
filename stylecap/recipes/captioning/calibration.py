"""The search for each style's default strength: the lowest at which its captions are recognized.

Recognition is scored by word frequencies. The classifiers that report T are never used here.
"""

import logging
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import save_model
from stylecap.config import CaptionerSettings, Precision
from stylecap.config.captioner import CalibrationConfig
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.loading import clear_captioner_cache, load_cached_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.io.paths import get_home_directory
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.style_dataset import StyleDataset
from stylecap.text.word_statistics import WordLogRatios
from stylecap.text.words import split_words
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

SampleCaptions = dict[str, list[str]]
"""The captions of the same few images, by style name, including `plain`."""

MIN_STRENGTH, MAX_STRENGTH = 0.5, 1.4
# Word frequencies are a lenient classifier. Its decision threshold is
# therefore this fraction of the median score of the style's own sentences.
THRESHOLD_FRACTION = 0.25
RECOGNITION_MARGIN = 0.1  # by which captions may be more recognizable than the style's sentences
BISECTION_STEPS = 3
MIN_EVALUATION_IMAGES = 8
SAMPLE_CAPTION_COUNT = 8
SEARCH_TIME_FRACTION = 0.8  # the rest of the budget starts the workers


@dataclass(frozen=True)
class _CalibrationTarget:
    style_name: str
    log_ratios: WordLogRatios
    threshold: float
    """The score at which a caption is recognized with probability 0.5."""
    recognition: float
    """The mean probability to reach. If it is 0, `fixed_strength` is used without a search."""
    fixed_strength: float = 1


@dataclass(frozen=True)
class _StrengthEvaluation:
    captions: list[str]
    recognition: float
    seconds_per_image: float


@dataclass(frozen=True)
class _CalibrationResult:
    strength: float
    sample_captions: list[str]


@dataclass(frozen=True)
class _StrengthSearch:
    """Calibrates one style on a worker. In `model_directory`, its default strength is 1."""

    model_directory: Path
    precision: Precision
    requests: Sequence[GenerationRequest]
    sample_count: int
    seconds_per_style: float

    def __call__(self, target: _CalibrationTarget) -> _CalibrationResult:
        strength = self._search_strength(target) if target.recognition else target.fixed_strength
        samples = self._evaluate_strength(target, strength, self.sample_count).captions
        return _CalibrationResult(strength, samples)

    def _search_strength(self, target: _CalibrationTarget) -> float:
        """Bisect the range of strengths, on as many images as `seconds_per_style` allows."""
        deadline = time.monotonic() + self.seconds_per_style
        low, high = MIN_STRENGTH, MAX_STRENGTH
        recognition_by_strength = {}
        # The first evaluation only measures the time per image.
        evaluation = self._evaluate_strength(target, (low + high) / 2, MIN_EVALUATION_IMAGES)
        for remaining_steps in range(BISECTION_STEPS, 0, -1):
            step_seconds = (deadline - time.monotonic()) / remaining_steps
            max_image_count = step_seconds / evaluation.seconds_per_image
            if max_image_count < MIN_EVALUATION_IMAGES:
                break
            midpoint, image_count = (low + high) / 2, int(min(max_image_count, len(self.requests)))
            evaluation = self._evaluate_strength(target, midpoint, image_count)
            recognition_by_strength[midpoint] = evaluation.recognition
            if evaluation.recognition < target.recognition:
                low = midpoint
            else:
                high = midpoint

        if low in recognition_by_strength and high in recognition_by_strength:
            recognitions = [recognition_by_strength[low], recognition_by_strength[high]]
            strength = float(np.interp(target.recognition, recognitions, [low, high]))
        elif recognition_by_strength and low == MIN_STRENGTH:  # every strength reached the target
            strength = low
        else:
            strength = (low + high) / 2
        return round(strength, 2)

    def _evaluate_strength(
        self, target: _CalibrationTarget, strength: float, image_count: int
    ) -> _StrengthEvaluation:
        captioner = load_cached_captioner(self.model_directory, self.precision)
        start_time = time.monotonic()
        requests = product(self.requests[:image_count], [f"{target.style_name}:{strength}"])
        captions = list(map(str, captioner.generate(requests)))
        caption_words = (split_words(caption, captioner.language) for caption in captions)
        recognition = target.log_ratios.compute_recognition(caption_words, target.threshold)
        seconds_per_image = (time.monotonic() - start_time) / len(captions)
        return _StrengthEvaluation(captions, recognition, seconds_per_image)


def calibrate_strengths(
    model: CaptionerArtifact,
    dataset: StyleDataset,
    requests: Sequence[GenerationRequest],
    settings: CaptionerSettings,
    budget_seconds: float | None,
    runner: TaskRunner,
    sample_count: int = SAMPLE_CAPTION_COUNT,
) -> tuple[CaptionerArtifact, SampleCaptions]:
    """Return `model` with default strengths for the styles of `dataset`, and sample captions.

    `requests` stand for held-out images, of which the first `sample_count` give the samples.
    """
    config = settings.captioning.calibration
    styles = {style.name: style for style in model.styles}
    domains = dataset.full_style_domains
    targets = [
        _build_target(domain, log_ratios, config)
        for domain, log_ratios in zip(domains, dataset.style_log_ratios, strict=True)
    ]
    styles_per_worker = max(1, math.ceil(len(targets) / max(1, settings.workers)))
    targets.append(_CalibrationTarget(PLAIN, WordLogRatios({}), threshold=0, recognition=0))
    with tempfile.TemporaryDirectory(prefix="calibration-", dir=get_home_directory()) as directory:
        search = _StrengthSearch(
            model_directory=Path(directory) / "model",
            precision=settings.precision,
            requests=requests[: max(sample_count, config.max_images)],
            sample_count=sample_count,
            seconds_per_style=SEARCH_TIME_FRACTION
            * (budget_seconds or math.inf)
            / styles_per_worker,
        )
        save_model(model, search.model_directory)
        *style_results, plain_result = runner.map_shards(search, targets, "calibration")
        clear_captioner_cache()

    samples = {PLAIN: plain_result.sample_captions}
    for domain, result in zip(domains, style_results, strict=True):
        styles[domain.name] = replace(styles[domain.name], strength=result.strength)
        samples[domain.name] = result.sample_captions
        log.info("%s: default strength %.2f.", domain.name, result.strength)
    return replace(model, styles=list(styles.values())), samples


def _build_target(
    domain: Domain, log_ratios: WordLogRatios, config: CalibrationConfig
) -> _CalibrationTarget:
    sentence_words = [sentence.words for sentence in domain.valid]
    median_score = float(np.median([log_ratios.score_words(words) for words in sentence_words]))
    threshold = THRESHOLD_FRACTION * median_score
    if domain.name in config.fixed_strengths or not config.max_images:
        fixed_strength = config.fixed_strengths.get(domain.name, 1)
        return _CalibrationTarget(domain.name, log_ratios, threshold, 0, fixed_strength)
    corpus_recognition = log_ratios.compute_recognition(sentence_words, threshold)
    recognition = min(config.target_recognition, corpus_recognition + RECOGNITION_MARGIN)
    return _CalibrationTarget(domain.name, log_ratios, threshold, recognition)
