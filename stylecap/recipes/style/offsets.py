"""New styles for a keyword model. Only their offsets are trained, so no image is needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.artifacts.specs import KeywordDecoderSpec, PretrainedDecoderSpec
from stylecap.config import AddStyleSettings
from stylecap.data.arrays import store_weights
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.calibration import SampleCaptions, calibrate_strengths
from stylecap.recipes.captioning.domains import Domain
from stylecap.recipes.captioning.export import build_style_adapters
from stylecap.recipes.captioning.style_dataset import StyleDataset, build_style_dataset
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.captioning.task_builder import build_keyword_decoder_task
from stylecap.training.task import Budget, TaskRunner, load_weights_with_prefix, transpose_columns

COPY_RATE_SAMPLE_COUNT = 24  # captions in each style, on which copying is measured
_ALL_BUT_OFFSETS_PATTERN = r".*(?<!\.offsets)"


@dataclass(frozen=True)
class OffsetTraining:
    """The `task` that learns the styles of `text` for the frozen `base_model`."""

    settings: AddStyleSettings
    base_model: CaptionerArtifact
    text: StyleDataset
    task: CaptionTask

    def train(self, runner: TaskRunner) -> tuple[CaptionerArtifact, SampleCaptions]:
        """Return the model with the new, calibrated styles, and sample captions in each."""
        settings = self.settings
        result = runner.train(self.task, _compute_budget(self.task, settings))
        decoder_weights = load_weights_with_prefix(result.weights_path, "decoder.")
        model = self.base_model.with_styles(
            build_style_adapters(self.text.domains[1:], decoder_weights)
        )
        requests = [
            GenerationRequest.from_keywords(keywords, model.language)
            for keywords in self.text.caption_statistics.sample_keywords
        ]
        model, samples = calibrate_strengths(
            model,
            self.text,
            requests,
            settings,
            settings.get_budget_seconds(settings.captioning.calibration.time_fraction),
            runner,
            COPY_RATE_SAMPLE_COUNT,
        )
        runner.log_table("captions", transpose_columns(samples))
        return model, samples


def prepare_offset_training(
    model: CaptionerArtifact, corpora: Sequence[StyleCorpus], settings: AddStyleSettings
) -> OffsetTraining:
    """Return the training that adds the styles `corpora` to the keyword model `model`."""
    assert model.caption_statistics
    assert isinstance(model.decoder, PretrainedDecoderSpec | KeywordDecoderSpec)
    text = build_style_dataset(Domain(PLAIN, [], []), corpora, settings, model)
    decoder_weights = {
        name: tensor.numpy() for name, tensor in model.get_weights("decoder.").items()
    }
    task = replace(
        build_keyword_decoder_task(settings, text, model.tokenizer, model.decoder),
        initial_weights_path=store_weights(decoder_weights),
        frozen_pattern=_ALL_BUT_OFFSETS_PATTERN,
    )
    return OffsetTraining(settings, model, text, task)


def _compute_budget(task: CaptionTask, settings: AddStyleSettings) -> Budget:
    """Return the budget of `task`. Early stopping applies even if the user sets a budget."""
    steps = settings.steps
    if not (steps or settings.minutes):
        row_count = sum(split.valid_start - split.train_start for split in task.splits.values())
        rows_per_step = task.config.micro_batch_size * task.config.micro_batches_per_step
        num_styles = len(task.splits) - 1
        steps = min(
            math.ceil(settings.max_epochs * row_count / rows_per_step),
            settings.max_steps_per_style * num_styles,
        )
    seconds = settings.get_budget_seconds(1 - settings.captioning.calibration.time_fraction)
    return Budget(steps, seconds, early_stopping=True)
