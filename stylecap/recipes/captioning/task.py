"""The training task of a tagger or a caption decoder, and the inputs that it reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stylecap.artifacts.specs import DecoderSpec, TaggerSpec
from stylecap.config import Precision, TrainingConfig
from stylecap.config.captioner import DecoderConfig
from stylecap.data.arrays import RaggedArray, load_mmap_array, store_weights
from stylecap.data.collate import pad_sequences
from stylecap.data.feature_cache import FeatureCache
from stylecap.data.samplers import RowSplit
from stylecap.io.hashing import compute_digest
from stylecap.text.special_tokens import PAD_ID
from stylecap.training.losses import CaptionLoss
from stylecap.training.task import Batch, ValidationScores, move_to_device

STYLE_OFFSETS_SUFFIX = ".offsets"  # of the name of each parameter that has a row for each style
NORMALIZATION_IMAGE_COUNT = 2000


class DecoderInputs(Protocol):
    """What a decoder is conditioned on, for each row of a task."""

    def read_batch(self, row_indices: list[int], generator: np.random.Generator) -> Any:
        """Return the decoder's input for `row_indices`, with any noise drawn from `generator`."""


@dataclass(frozen=True)
class ImageFeatureInputs:
    """The image features of each plain row; then, for a DLN decoder, each style row's embedding."""

    features: FeatureCache
    image_digests_path: Path
    sentence_embeddings_path: Path | None = None

    def read_batch(
        self, row_indices: list[int], generator: np.random.Generator
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Return the (batch_size, num_positions, feature_size) features of `row_indices`.

        With sentence embeddings, plain rows must precede style rows, and the result is the pair
        (plain_count, feature_size) and (style_count, embedding_size).
        """
        digests = load_mmap_array(self.image_digests_path)
        batch_digests = [digests[index].decode() for index in row_indices if index < len(digests)]
        # A batch without plain rows loads one image, for the shape of the empty tensor.
        features = torch.from_numpy(self.features.load(batch_digests or [digests[0].decode()]))
        if self.sentence_embeddings_path is None:
            return features
        plain_count = len(batch_digests)
        sentence_indices = [index - len(digests) for index in row_indices[plain_count:]]
        embeddings = load_mmap_array(self.sentence_embeddings_path)[sentence_indices]
        return features[:plain_count, 0], torch.from_numpy(embeddings)

    def store_normalization_statistics(self) -> Path:
        """Store the mean and standard deviation of both inputs, as a DLN encoder's weights."""
        assert self.sentence_embeddings_path
        digests = np.unique(load_mmap_array(self.image_digests_path))[:NORMALIZATION_IMAGE_COUNT]
        vectors_by_modality = {
            "image": self.features.load([digest.decode() for digest in digests])[:, 0],
            "sentence": load_mmap_array(self.sentence_embeddings_path),
        }
        weights: dict[str, np.ndarray] = {}
        for modality, vectors in vectors_by_modality.items():
            mean = vectors.mean(0, dtype=np.float32)
            std = np.sqrt(np.square(vectors - mean).mean()).clip(1e-4)
            weights[f"encoder.{modality}.mean"] = mean
            weights[f"encoder.{modality}.std"] = np.array(std)
        return store_weights(weights)


@dataclass(frozen=True)
class KeywordPromptInputs:
    """Each row's keyword sequence as a prompt, with keyword dropout."""

    word_ids: RaggedArray
    """Each row's keywords, as row indices of `word_tokens`."""
    keep_percentages: RaggedArray
    """The probability, in percent, that each of `word_ids` is in the prompt."""
    word_tokens: RaggedArray
    prompt_token_id: int

    def read_batch(self, row_indices: list[int], generator: np.random.Generator) -> Tensor:
        """Return the (batch_size, max_length) prompts of `row_indices`, sampled by `generator`."""
        word_id_rows = self.word_ids.read_rows(row_indices)
        percentage_rows = self.keep_percentages.read_rows(row_indices)
        prompts = []
        for word_ids, keep_percentages in zip(word_id_rows, percentage_rows, strict=True):
            keep_mask = 100 * generator.random(len(word_ids)) < keep_percentages
            token_ids = chain(*self.word_tokens.read_rows(word_ids[keep_mask]))
            prompts.append([self.prompt_token_id, *token_ids])
        return pad_sequences(prompts)


@dataclass(frozen=True)
class CaptionTask:
    """Learn to generate `targets` from `inputs`: L = λ·L_S + (1 − λ)·L_T (DLN, Eq. 16)."""

    name: str
    config: TrainingConfig
    seed: int
    precision: Precision
    spec: TaggerSpec | DecoderSpec
    inputs: DecoderInputs
    targets: RaggedArray
    splits: dict[str, RowSplit]
    """The rows of each domain: the plain domain first, then the styles."""
    lambda_: float
    initial_weights_path: Path | None = None
    """Weights that replace the random initialization of some parameters."""
    frozen_pattern: str | None = None
    """A regular expression for the names of the parameters that are not trained."""

    @cached_property
    def fingerprint(self) -> str:
        """The digest of all fields, by which the task's checkpoints are found."""
        return compute_digest(self)

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weight of each domain's loss. The styles share 1 − λ equally."""
        plain, *styles = self.splits
        style_weights = {style: (1 - self.lambda_) / len(styles) for style in styles}
        return {plain: self.lambda_ if styles else 1.0} | style_weights

    @property
    def validation_size(self) -> int:
        """The number of validation rows in all domains."""
        return sum(split.end - split.valid_start for split in self.splits.values())

    def build_model(self, dtype: torch.dtype) -> CaptionLoss:
        """Return the initialized network with its loss. Pretrained weights are in `dtype`."""
        if isinstance(self.spec, TaggerSpec):
            return CaptionLoss(self.spec.build(self.config.dropout), 1)
        decoder = self.spec.build(len(self.splits) - 1, dtype, self.config.dropout)
        if self.initial_weights_path:
            decoder.load_state_dict(load_file(self.initial_weights_path), strict=False)
        for name, parameter in decoder.named_parameters():
            is_frozen = self.frozen_pattern and re.fullmatch(self.frozen_pattern, name)
            parameter.requires_grad_(not is_frozen)
        return CaptionLoss(decoder, len(self.splits))

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return AdamW for the trainable parameters of `model`.

        Only weight matrices decay, and the style offsets have a learning-rate multiplier.
        """
        style_offsets, matrices, other_parameters = [], [], []
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            if name.endswith(".weight"):
                matrices.append(parameter)
            elif name.endswith(STYLE_OFFSETS_SUFFIX) and parameter.numel():
                style_offsets.append(parameter)
            else:
                other_parameters.append(parameter)
        config = self.config
        style_lr_multiplier = config.style_lr_multiplier if isinstance(config, DecoderConfig) else 1
        groups: list[dict[str, Any]] = [
            {"params": style_offsets, "weight_decay": 0.0, "rate": style_lr_multiplier},
            {"params": matrices, "weight_decay": self.config.weight_decay},
            {"params": other_parameters, "weight_decay": 0.0},
        ]
        # An epsilon above the default keeps Adam from magnifying rounding errors in near-zero
        # gradients, which differ with the number of workers.
        return torch.optim.AdamW(
            [group for group in groups if group["params"]],
            self.config.learning_rate,
            betas=(0.9, 0.98),
            eps=1e-6,
            fused=True,
        )

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index`: a fraction λ of plain rows, then the styles round-robin."""
        splits, batch_size = list(self.splits.values()), self.config.micro_batch_size
        num_styles = len(splits) - 1
        plain_count, style_count = batch_size, 0
        if num_styles:
            min_plain_count = int(self.lambda_ > 0)
            plain_count = max(
                min_plain_count, min(batch_size - 1, round(batch_size * self.lambda_))
            )
            style_count = max(1, batch_size - plain_count)
        # Each sample is a domain's index, and a position in that domain's endless stream of rows.
        samples = [
            (0, position) for position in range(index * plain_count, (index + 1) * plain_count)
        ]
        samples += [
            (1 + position % num_styles, position // num_styles)
            for position in range(index * style_count, (index + 1) * style_count)
        ]
        row_indices = [
            splits[domain].sample_row(position, self.seed) for domain, position in samples
        ]
        domain_indices = [domain for domain, _ in samples]
        return self._collate_rows(row_indices, domain_indices, [self.seed, index])

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return the loss per token of `model` in each domain, and their weighted sum `loss`."""
        device, batch_size = next(model.parameters()).device, 2 * self.config.micro_batch_size
        scores = {}
        for domain_index, (name, split) in enumerate(self.splits.items()):
            loss_sum = token_count = 0.0
            for row_indices in batched(range(split.valid_start, split.end), batch_size):
                domain_indices = [domain_index] * len(row_indices)
                batch = self._collate_rows(list(row_indices), domain_indices, [row_indices[0]])
                loss_sum += float(model(*move_to_device(batch.inputs, device))[domain_index])
                token_count += float(batch.token_counts.sum())
            if token_count:
                scores[f"loss/{name}"] = loss_sum / token_count
        total_loss = sum(
            weight * scores.get(f"loss/{name}", 0) for name, weight in self.loss_weights.items()
        )
        return {"loss": total_loss} | scores

    def _collate_rows(
        self, row_indices: list[int], domain_indices: list[int], seed: Sequence[int]
    ) -> Batch:
        inputs = self.inputs.read_batch(row_indices, np.random.default_rng(seed))
        token_ids = pad_sequences(self.targets.read_rows(row_indices))
        domain_ids = torch.tensor(domain_indices)
        target_lengths = (token_ids != PAD_ID).sum(1).float() - 1  # without the start token
        token_counts = torch.zeros(len(self.splits)).index_add_(0, domain_ids, target_lengths)
        return Batch((inputs, token_ids, domain_ids), token_counts)
