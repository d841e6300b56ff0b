"""The budget of a stage that overfits, and the calibration that ends a captioner's training."""

import math
from dataclasses import replace

import torch

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config.training import EpochLimitedConfig
from stylecap.inference.loading import build_captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.calibration import SampleCaptions, calibrate_strengths
from stylecap.recipes.captioning.fluent.task import BaseModelTask
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.captioning.task_builder import PreparedCaptioner
from stylecap.recipes.feature_extraction import get_feature_cache
from stylecap.training.task import Budget, TaskRunner, transpose_columns

# A model stores the keywords of this many validation images, on which `add-style` calibrates.
STORED_KEYWORD_SEQUENCE_COUNT = 128


def calibrate_on_validation_images(
    model: CaptionerArtifact,
    prepared: PreparedCaptioner,
    budget_seconds: float | None,
    runner: TaskRunner,
) -> tuple[CaptionerArtifact, SampleCaptions]:
    """Return `model` with default strengths for the styles of `prepared`, and sample captions.

    The samples are also logged to `runner`.
    """
    settings, data = prepared.settings, prepared.data
    image_count = max(STORED_KEYWORD_SEQUENCE_COUNT, settings.captioning.calibration.max_images)
    images = data.images.valid[:image_count]
    cache = get_feature_cache(data.backbone, settings.precision)
    features = torch.from_numpy(cache.load(image.digest for image in images))
    requests = build_captioner(model, settings.precision).prepare_requests(features)
    if model.caption_statistics:
        sequences = [request.keywords for request in requests[:STORED_KEYWORD_SEQUENCE_COUNT]]
        statistics = model.caption_statistics.model_copy(update={"sample_keywords": sequences})
        model = replace(model, caption_statistics=statistics)
    model, samples = calibrate_strengths(
        model, data.text, requests, settings, budget_seconds, runner
    )
    image_names = [image.path.name for image in images]
    runner.log_table("captions", transpose_columns({"photo": image_names} | samples))
    return model, samples


def compute_epoch_budget(
    task: CaptionTask | BaseModelTask,
    config: EpochLimitedConfig,
    steps: int | None,
    run_seconds: float | None,
) -> Budget:
    """Return a budget of `steps`, or else of `config.max_epochs` and a fraction of `run_seconds`.

    Such a `task` overfits within a few epochs, so a longer run gives it no more steps.
    """
    if steps:
        return Budget(steps)
    rows_per_step = config.micro_batch_size * config.micro_batches_per_step
    max_steps = math.ceil(config.max_epochs * task.splits[PLAIN].valid_start / rows_per_step)
    max_seconds = run_seconds and run_seconds * config.time_fraction
    return Budget(max(max_steps, config.min_steps), max_seconds)
