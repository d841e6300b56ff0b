"""The steps of training a `fluent` captioner, and of fine-tuning one."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stylecap.artifacts.base_model import BaseModelArtifact, ChatTemplate, VlmBackboneSpec
from stylecap.artifacts.model import CaptionerArtifact, get_image_fingerprint
from stylecap.artifacts.resolver import resolve_model_directory
from stylecap.artifacts.serialization import load_captioner
from stylecap.config import DlnSettings
from stylecap.errors import ArtifactError, ConfigError
from stylecap.inference.loading import build_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.domains import build_plain_domain
from stylecap.recipes.captioning.fluent.architecture import (
    read_chat_template,
    resolve_vlm_backbone,
)
from stylecap.recipes.captioning.fluent.base_training import prepare_base_training
from stylecap.recipes.captioning.fluent.image_selection import select_and_encode_images
from stylecap.recipes.captioning.fluent.styles.style_model import resolve_style_model
from stylecap.recipes.captioning.fluent.styles.training import GainTraining, select_style_domains
from stylecap.recipes.captioning.format_1 import check_no_fluent_checkpoint
from stylecap.recipes.captioning.stages import compute_epoch_budget
from stylecap.recipes.captioning.style_report import log_style_report
from stylecap.recipes.captioning.training_data import load_corpora_and_images
from stylecap.recipes.feature_extraction import clear_feature_extractor_cache, get_feature_cache
from stylecap.recipes.image_dataset import ImageDataset, load_image_dataset
from stylecap.training.task import TaskRunner, transpose_columns

SAMPLE_IMAGE_COUNT = 16


@dataclass(frozen=True)
class _BaseStageResult:
    images: ImageDataset
    """The images that were encoded."""
    artifact: BaseModelArtifact
    weights: dict[str, Tensor]
    seconds: float
    """The part of the run's time budget that the stage used."""

    @property
    def image_fingerprints(self) -> frozenset[str]:
        return frozenset(get_image_fingerprint(image.digest) for image in self.images.train)


def train_fluent_captioner(settings: DlnSettings, runner: TaskRunner) -> CaptionerArtifact:
    """Return the captioner that `settings` describes, trained on `runner`."""
    if settings.init_from:
        return _fine_tune(settings, runner)
    check_no_fluent_checkpoint()
    config, language = settings.captioning, settings.captioning.language
    backbone = resolve_vlm_backbone(config)
    template = read_chat_template(backbone)
    style_model = resolve_style_model(config.decoder.language_model, language)

    corpora, images = load_corpora_and_images(settings)
    domains = select_style_domains(corpora, settings)
    base = _run_base_stage(images, backbone, template, config.base.time_fraction, settings, runner)
    model = CaptionerArtifact(
        model_type=settings.model_type,
        preset=settings.preset,
        backbone=backbone,
        base=base.artifact,
        tagger=None,
        decoder=style_model.spec,
        tokenizer=style_model.tokenizer,
        weights=base.weights | style_model.get_artifact_weights(),
        max_length=base.artifact.spec.max_length,
        generation=config.generation,
        settings=settings.to_portable_dict(),
        keywords=None,
        caption_statistics=None,
        styles=[],
        image_fingerprints=base.image_fingerprints,
    )
    model = _add_sample_captions(model, base.images, settings, runner)
    if corpora:
        run_seconds = settings.get_budget_seconds()
        style_seconds = run_seconds and run_seconds - base.seconds
        model, samples = GainTraining(settings, model, domains, style_seconds).train(runner)
        log_style_report(samples, corpora, language)
    return model


def load_initial_model(settings: DlnSettings) -> CaptionerArtifact:
    """Return the model `settings.init_from`, after checking that `settings` can fine-tune it."""
    model = load_captioner(resolve_model_directory(settings.init_from))
    if not model.base:
        raise ArtifactError(
            f"`init_from` requires a vision-language model, such as 'starter', but "
            f"{settings.init_from} has the type {model.model_type}, whose vocabulary is fixed."
        )
    if settings.captioning.language != model.language:
        raise ConfigError(f"set `language` to {model.language}, which `init_from` writes.")
    rank, initial_rank = settings.captioning.base.lora_rank, model.base.spec.lora_rank
    if rank and initial_rank not in (0, rank):
        raise ConfigError(
            f"`init_from` has LoRA adapters of rank {initial_rank}, so base.lora_rank must be "
            f"0 or {initial_rank}, got {rank}."
        )
    return model


def resolve_fluent_backbone(settings: DlnSettings) -> VlmBackboneSpec:
    """Return the backbone of the captioner that `settings` trains."""
    if not settings.init_from:
        return resolve_vlm_backbone(settings.captioning)
    backbone = load_initial_model(settings).backbone
    assert isinstance(backbone, VlmBackboneSpec)
    return backbone


def _fine_tune(settings: DlnSettings, runner: TaskRunner) -> CaptionerArtifact:
    """Train only the base model. The style model and the styles are copied unchanged."""
    model = load_initial_model(settings)
    assert isinstance(model.backbone, VlmBackboneSpec)
    images = load_image_dataset(settings, model.language)
    base = _run_base_stage(images, model.backbone, model, 1, settings, runner)
    stored_settings = settings.to_portable_dict()
    stored_settings |= {key: model.settings[key] for key in ("base_model", "decoder")}
    return replace(
        model,
        base=base.artifact,
        weights=model.weights | base.weights,
        image_fingerprints=model.image_fingerprints | base.image_fingerprints,
        generation=settings.captioning.generation,
        settings=stored_settings,
    )


def _add_sample_captions(
    model: CaptionerArtifact, images: ImageDataset, settings: DlnSettings, runner: TaskRunner
) -> CaptionerArtifact:
    """Return `model` with its captions of some validation `images`, which are also logged."""
    sample_images, captioner = (
        images.valid[:SAMPLE_IMAGE_COUNT],
        build_captioner(model, settings.precision),
    )
    cache = get_feature_cache(model.backbone, settings.precision)
    features = torch.from_numpy(cache.load(image.digest for image in sample_images))
    captions = list(map(str, captioner.caption_features(features)))
    if not settings.data.styles:
        names = [image.path.name for image in sample_images]
        runner.log_table("captions", transpose_columns({"photo": names, PLAIN: captions}))
    return replace(model, sample_captions=tuple(captions))


def _run_base_stage(
    images: ImageDataset,
    backbone: VlmBackboneSpec,
    origin: ChatTemplate | CaptionerArtifact,
    time_fraction: float,
    settings: DlnSettings,
    runner: TaskRunner,
) -> _BaseStageResult:
    """Encode `images` and train on them, together in `time_fraction` of any time budget."""
    config = settings.captioning.base
    max_encoding_seconds = settings.get_budget_seconds(time_fraction * config.encoding_fraction)
    images, encoding_seconds = select_and_encode_images(
        images, backbone, max_encoding_seconds, settings, runner
    )
    clear_feature_extractor_cache()
    encoding_seconds = min(encoding_seconds, max_encoding_seconds or 0)
    captions = build_plain_domain(images, settings.captioning.language)
    training = prepare_base_training(captions, backbone, origin, settings)
    budget = compute_epoch_budget(training.task, config, settings.steps, None)
    if stage_seconds := settings.get_budget_seconds(time_fraction):
        budget = replace(budget, seconds=stage_seconds - encoding_seconds)
    result = runner.train(training.task, budget)
    weights = training.load_weights(result.weights_path)
    seconds = encoding_seconds + budget.get_seconds_spent(result)
    return _BaseStageResult(images, training.artifact, weights, seconds)
