"""DLN-Multi: new styles by fine-tuning a DLN model, regularized toward its weights (Eq. 17)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import override

import torch
from safetensors.torch import load_file

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import AddStyleSettings
from stylecap.data.arrays import store_weights
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.recipes.captioning.calibration import SampleCaptions
from stylecap.recipes.captioning.export import build_captioner_artifact
from stylecap.recipes.captioning.recipe import calibrate_on_validation_images
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.captioning.task_builder import PreparedCaptioner, build_training_tasks
from stylecap.recipes.captioning.training_data import build_training_data
from stylecap.recipes.image_dataset import load_image_dataset
from stylecap.text.tokenizer_training import train_word_tokenizer
from stylecap.training.losses import AnchoredCaptionLoss
from stylecap.training.task import Batch, Budget, TaskRunner

_PLAIN_NORMS_PATTERN = r".*\.plain"


@dataclass(frozen=True, kw_only=True)
class AnchoredCaptionTask(CaptionTask):
    """A `CaptionTask` with the loss L = λ1·L_S + (1 − λ1)·L_T + λ2·R."""

    lambda2: float
    original_vocabulary_size: int
    """The size of the vocabulary before the new styles' words were added."""

    @property
    @override
    def loss_weights(self) -> dict[str, float]:
        """The weight of each domain's loss, then that of the regularizer R."""
        return super().loss_weights | {"drift R": self.lambda2}

    @override
    def build_model(self, dtype: torch.dtype) -> AnchoredCaptionLoss:
        """Return the decoder, with a loss that has an L2 penalty toward its initial weights."""
        decoder = super().build_model(dtype).decoder
        return AnchoredCaptionLoss(decoder, len(self.splits), self.original_vocabulary_size)

    @override
    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index`, in which R counts as one token."""
        inputs, token_counts = super().get_batch(index)
        return Batch(inputs, torch.cat([token_counts, token_counts.new_ones(1)]))


@dataclass(frozen=True)
class DlnMultiTraining:
    """The fine-tuning of `base_model` by the decoder task of `prepared`."""

    base_model: CaptionerArtifact
    prepared: PreparedCaptioner

    def train(self, runner: TaskRunner) -> tuple[CaptionerArtifact, SampleCaptions]:
        """Return a model with the existing and the new styles, and sample captions in the new."""
        prepared, settings = self.prepared, self.prepared.settings
        calibration_fraction = settings.captioning.calibration.time_fraction
        budget = Budget(settings.steps, settings.get_budget_seconds(1 - calibration_fraction))
        result = runner.train(prepared.decoder_task, budget)
        model = build_captioner_artifact(prepared, result.weights_path)
        model = replace(
            model.with_styles(self.base_model.styles),
            image_fingerprints=model.image_fingerprints | self.base_model.image_fingerprints,
        )
        calibration_seconds = settings.get_budget_seconds(calibration_fraction)
        return calibrate_on_validation_images(model, prepared, calibration_seconds, runner)


def prepare_dln_multi(
    model: CaptionerArtifact,
    corpora: Sequence[StyleCorpus],
    settings: AddStyleSettings,
    runner: TaskRunner,
) -> DlnMultiTraining:
    """Return the training that adds the styles `corpora`, and their words, to the DLN `model`."""
    config = settings.captioning.text
    images = load_image_dataset(settings, settings.captioning.language)
    data = build_training_data(settings, images, corpora, model.backbone, runner)
    tokenizer = train_word_tokenizer(
        data.text.list_train_texts(),
        model.tokenizer.config,
        config.vocabulary_size,
        config.min_count,
        model.tokenizer,
    )
    prepared = build_training_tasks(settings, data, runner, tokenizer)
    task = replace(
        prepared.decoder_task,
        initial_weights_path=_store_initial_weights(model, prepared.decoder_task, len(tokenizer)),
        frozen_pattern=_PLAIN_NORMS_PATTERN,
    )
    anchored_task = AnchoredCaptionTask(
        **{field.name: getattr(task, field.name) for field in fields(task)},
        lambda2=settings.lambda2,
        original_vocabulary_size=len(model.tokenizer),
    )
    return DlnMultiTraining(model, replace(prepared, decoder_task=anchored_task))


def _store_initial_weights(
    model: CaptionerArtifact, task: CaptionTask, vocabulary_size: int
) -> Path:
    """Store the weights of `model`, except E_T's, extended to the words and styles of `task`.

    A new word starts near the mean of the rarer half of the vocabulary. A new style starts at the
    mean of the existing styles. From zero offsets, E_T would learn to encode the style, and the
    norms, which are the only source of style for an image, would hardly change.
    """
    assert task.initial_weights_path
    weights = load_file(task.initial_weights_path)
    generator = torch.Generator().manual_seed(task.seed)
    for name, weight in model.weights.items():
        if name.endswith(("embedding.weight", "output.weight")):
            noise = torch.randn(vocabulary_size - len(weight), weight.shape[1], generator=generator)
            rare_word_mean = weight[len(weight) // 2 :].mean(0)
            weight = torch.cat([weight, rare_word_mean + noise * weight.std() / 10])
        if ".sentence." not in name:
            weights[name.removeprefix("decoder.")] = weight
    num_new_styles = len(task.splits) - 1
    for name in model.styles[0].offsets if model.styles else ():
        mean_offsets = torch.stack([style.offsets[name] for style in model.styles]).mean(0)
        weights[name] = torch.stack([mean_offsets] * num_new_styles)
    return store_weights({name: tensor.numpy() for name, tensor in weights.items()})
