"""The scores by which trials are compared, on held-out data that no trial's parameters affect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Protocol, override

import torch

from stylecap.artifacts.serialization import load_captioner, load_translator
from stylecap.artifacts.specs import AnyBackboneSpec
from stylecap.config import DlnSettings, NmtSettings, PivotSettings
from stylecap.config.sweep import SweepSettings
from stylecap.data.readers.captions import read_captions
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.errors import DataError
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.evaluation.metrics.translation import compute_translation_scores
from stylecap.evaluation.tradeoff_curves import compute_tradeoff_curve, find_best_point
from stylecap.inference.captioner import Captioner
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.loading import build_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.inference.translator import Translator
from stylecap.recipes.captioning.fluent.recipe import resolve_fluent_backbone
from stylecap.recipes.feature_extraction import get_feature_cache
from stylecap.recipes.image_dataset import (
    CaptionedImage,
    ImageDataset,
    cache_image_features,
    load_image_dataset,
)
from stylecap.recipes.pivot.caption_translation import CaptionTranslator
from stylecap.recipes.pivot.inputs import load_target_text
from stylecap.recipes.pivot.lexicon_builder import build_lexicon, read_lexicon_sources
from stylecap.recipes.read_options import get_read_options
from stylecap.recipes.translation.corpus import prepare_corpus
from stylecap.sweeps.trial_store import TrialMetrics
from stylecap.text.words import get_function_words, lemmatize_text
from stylecap.training.task import TaskRunner


class TrialObjective(Protocol):
    """A function that scores the model in `model_directory`."""

    def __call__(self, model_directory: Path) -> TrialMetrics: ...


def build_objective(sweep: SweepSettings, runner: TaskRunner) -> TrialObjective:
    """Return the objective of `sweep`, preparing its validation data with `runner`."""
    settings = sweep.base_settings
    if isinstance(settings, NmtSettings):
        return TranslationObjective(sweep, settings, runner)
    return CaptionObjective(sweep, settings, runner)


class TranslationObjective:
    """Scores a translator by chrF on the validation pairs of `settings`."""

    def __init__(self, sweep: SweepSettings, settings: NmtSettings, runner: TaskRunner) -> None:
        self._pairs = prepare_corpus(settings, runner).examples[: sweep.max_validation_examples]

    def __call__(self, model_directory: Path) -> TrialMetrics:
        translator = Translator(load_translator(model_directory))
        scores = compute_translation_scores(translator, self._pairs)
        return TrialMetrics(score=float(scores["chrf"]), metric_name="chrF")


class CaptionObjective:
    """Scores a captioner on the validation images of `settings`.

    With styles, the score is their mean content score at the sweep's target transfer accuracy.
    Without, it is CIDEr. Word agreement replaces either if the references are not real captions.
    """

    def __init__(
        self, sweep: SweepSettings, settings: DlnSettings | PivotSettings, runner: TaskRunner
    ) -> None:
        self._sweep, self._precision = sweep, settings.precision
        if isinstance(settings, PivotSettings):
            source_language, target_language = settings.parallel_data.language_pair
        else:
            source_language = target_language = settings.captioning.language
        backbone: AnyBackboneSpec
        if isinstance(settings, DlnSettings) and settings.model_type == "vlm":
            backbone = resolve_fluent_backbone(settings)
        else:
            backbone = resolve_backbone_spec(settings.captioning.backbone)
        dataset = load_image_dataset(settings, source_language)
        dataset = replace(dataset, valid=dataset.valid[: sweep.max_validation_examples])
        dataset = cache_image_features(dataset, backbone, settings, runner)
        options = ReadOptions(settings.encoding, settings.text_column)
        corpora = load_style_corpora(settings.data.styles, target_language, options)

        self._images = dataset.valid
        if isinstance(settings, PivotSettings):
            plain_captions, references = _translate_references(dataset, settings, runner)
        else:
            plain_captions = dataset.list_train_captions()
            references = [image.captions for image in dataset.valid]
        if path := sweep.score_captions:
            options = get_read_options(settings, path)
            self._images, references = _read_references(path, dataset.valid, options)
        self._has_real_references = isinstance(settings, DlnSettings) or bool(path)
        evaluator_class = CaptionEvaluator if self._has_real_references else WordAgreementEvaluator
        self._evaluator = evaluator_class(references, target_language, corpora, plain_captions)

    def __call__(self, model_directory: Path) -> TrialMetrics:
        captioner = build_captioner(load_captioner(model_directory), self._precision)
        cache = get_feature_cache(captioner.artifact.backbone, self._precision)
        features = torch.from_numpy(cache.load(image.digest for image in self._images))
        requests = captioner.prepare_requests(features)
        if captioner.styles:
            return self._score_styles(captioner, requests)
        return self._score_plain(captioner.generate((request, PLAIN) for request in requests))

    def _score_plain(self, captions: Sequence[str]) -> TrialMetrics:
        if self._has_real_references:
            scores = self._evaluator.compute_scores(PLAIN, captions, java=False)
            return TrialMetrics(score=float(scores["cider"]), metric_name="CIDEr")
        score = self._evaluator.compute_content_score(captions)
        return TrialMetrics(score=score, metric_name=self._evaluator.content_metric_name)

    def _score_styles(
        self, captioner: Captioner, requests: Sequence[GenerationRequest]
    ) -> TrialMetrics:
        evaluator, strengths = self._evaluator, self._sweep.strengths
        target_accuracy = self._sweep.target_transfer_accuracy
        curves = {
            style: compute_tradeoff_curve(captioner, requests, evaluator, style, strengths)
            for style in captioner.styles
        }
        best_points = {style: find_best_point(curves[style], target_accuracy) for style in curves}
        # A style that misses the target gets a negative score, below all that reach it.
        style_scores = (
            point.content if point.t >= target_accuracy else point.t - target_accuracy
            for point in best_points.values()
        )
        return TrialMetrics(
            score=mean(style_scores),
            metric_name=f"{evaluator.content_metric_name} at T of {target_accuracy:g}",
            tradeoff_curves=curves,
            strengths={style: round(point.strength, 2) for style, point in best_points.items()},
        )


class WordAgreementEvaluator(CaptionEvaluator):
    """An evaluator for references that are word-by-word translations of the source captions."""

    @property
    @override
    def content_metric_name(self) -> str:
        """The name of the score that `compute_content_score` returns."""
        return "Agreement"

    @override
    def compute_content_score(self, captions: Sequence[str]) -> float:
        """Return the mean F-score of the content words of `captions` against each reference's."""
        return mean(
            self._compute_agreement(caption, references)
            for caption, references in zip(captions, self.references, strict=True)
        )

    def _compute_agreement(self, caption: str, references: Sequence[str]) -> float:
        predicted = _extract_content_words(caption, self.language)
        expected_sets = (_extract_content_words(text, self.language) for text in references)
        return mean(
            2 * len(predicted & expected) / max(1, len(predicted) + len(expected))
            for expected in expected_sets
        )


def _read_references(
    path: Path, images: Sequence[CaptionedImage], options: ReadOptions
) -> tuple[list[CaptionedImage], list[list[str]]]:
    """Return those of `images` that the caption file `path` describes, and their captions."""
    records = read_captions(path, None, options)
    captions_by_name = {Path(record.name).name: record.captions for record in records}
    matched_images = [image for image in images if image.path.name in captions_by_name]
    if len(matched_images) < 2:
        raise DataError(
            f"`score_captions` {str(path)!r} has captions for {len(matched_images)} of the "
            f"{len(images)} validation images; at least 2 are required."
        )
    return matched_images, [captions_by_name[image.path.name] for image in matched_images]


def _translate_references(
    dataset: ImageDataset, settings: PivotSettings, runner: TaskRunner
) -> tuple[list[str], list[list[str]]]:
    """Return plain target-language captions, and each validation image's translated captions."""
    languages = settings.parallel_data.language_pair
    if not (settings.has_lexicon and settings.text):
        assert settings.translator
        translator = CaptionTranslator.from_path(settings.translator, languages)
        translated = translator.translate_dataset(dataset, runner)
        return translated.list_train_captions(), [image.captions for image in translated.valid]

    source_language, target_language = languages
    plain_captions = load_target_text(settings.text, dataset, settings).sentences
    source_captions = dataset.list_train_captions()
    source_lemmas = [lemmatize_text(caption, source_language) for caption in source_captions]
    word_counts = Counter(
        word for text in plain_captions for word in _extract_content_words(text, target_language)
    )
    sources = read_lexicon_sources(settings, source_captions)
    lexicon = build_lexicon(sources, source_lemmas, word_counts, settings, runner)

    def translate_caption(caption: str) -> str:
        return " ".join(lexicon.translate_words(lemmatize_text(caption, source_language)))

    references = [list(map(translate_caption, image.captions)) for image in dataset.valid]
    return plain_captions, references


def _extract_content_words(text: str, language: str) -> set[str]:
    return set(lemmatize_text(text, language)) - get_function_words(language)
