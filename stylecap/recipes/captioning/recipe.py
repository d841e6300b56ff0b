"""The steps of captioner training: preparation, the tagger, the decoder and calibration."""

from pathlib import Path

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.serialization import save_model
from stylecap.config import CaptionerSettings, DlnSettings
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.recipes.captioning.export import build_captioner_artifact
from stylecap.recipes.captioning.fluent.recipe import train_fluent_captioner
from stylecap.recipes.captioning.stages import calibrate_on_validation_images, compute_epoch_budget
from stylecap.recipes.captioning.task_builder import PreparedCaptioner, build_training_tasks
from stylecap.recipes.captioning.training_data import (
    TrainingData,
    build_training_data,
    load_corpora_and_images,
)
from stylecap.training.task import Budget, TaskRunner

# A sweep's trials share one `TrainingData` if they differ only in these settings.
_DATA_INDEPENDENT_KEYS = (
    *("out", "seed", "steps", "lambda", "concepts.drop"),
    *("tagger", "decoder", "search", "calibration"),
)


def prepare(settings: CaptionerSettings, runner: TaskRunner) -> PreparedCaptioner:
    """Read and cache the inputs of a model without a base model, and return its tasks."""
    data_settings = settings.to_dict(exclude=_DATA_INDEPENDENT_KEYS)
    data = runner.memoize_result(
        "training_data", data_settings, lambda: _load_training_data(settings, runner)
    )
    return build_training_tasks(settings, data, runner)


def train(settings: DlnSettings, runner: TaskRunner) -> Path:
    """Train the captioner that `settings` describes on `runner`, and return its directory."""
    if settings.model_type == "vlm":
        model = train_fluent_captioner(settings, runner)
    else:
        model = train_captioner(prepare(settings, runner), settings.get_budget_seconds(), runner)
    save_model(model, settings.out)
    return settings.out


def train_captioner(
    prepared: PreparedCaptioner, budget_seconds: float | None, runner: TaskRunner
) -> CaptionerArtifact:
    """Train the tasks of `prepared` and calibrate its styles, in `budget_seconds` in total."""
    settings, config = prepared.settings, prepared.settings.captioning
    calibration_seconds = decoder_seconds = budget_seconds
    if budget_seconds:
        calibration_seconds = budget_seconds * config.calibration.time_fraction
        decoder_seconds = budget_seconds - calibration_seconds

    tagger_weights_path = None
    if task := prepared.tagger_task:
        budget = compute_epoch_budget(task, config.tagger, settings.steps, budget_seconds)
        tagger_result = runner.train(task, budget)
        tagger_weights_path = tagger_result.weights_path
        if decoder_seconds:
            decoder_seconds -= budget.get_seconds_spent(tagger_result)
    decoder_result = runner.train(prepared.decoder_task, Budget(settings.steps, decoder_seconds))

    model = build_captioner_artifact(prepared, decoder_result.weights_path, tagger_weights_path)
    model, _ = calibrate_on_validation_images(model, prepared, calibration_seconds, runner)
    return model


def _load_training_data(settings: CaptionerSettings, runner: TaskRunner) -> TrainingData:
    corpora, images = load_corpora_and_images(settings)
    backbone = resolve_backbone_spec(settings.captioning.backbone)
    return build_training_data(settings, images, corpora, backbone, runner)
