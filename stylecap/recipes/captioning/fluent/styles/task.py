"""The training task of the style model: its shared norms, its styles, or its rewriter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, override

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stylecap.artifacts.specs import StyleModelSpec
from stylecap.config import Precision, TrainingConfig
from stylecap.data.arrays import RaggedArray, load_mmap_array, store_array
from stylecap.data.collate import pad_sequences
from stylecap.io.hashing import compute_digest
from stylecap.models.pretrained_lm import PackedSequences, PretrainedLm
from stylecap.recipes.captioning.fluent.styles.rows import Row
from stylecap.text.special_tokens import PAD_ID
from stylecap.training.task import Batch, ValidationScores, move_to_device

IMPROVEMENT_SCALE = 0.5
"""At full scale, gains exaggerate their corpus, so its loss understates what they have learned."""

TrainedPart = Literal[".plain", ".offsets", ".lora_"]
"""A substring of the names of the parameters that a task trains."""


@dataclass(frozen=True)
class StoredRows:
    """A list of `Row` in the cache."""

    columns: tuple[RaggedArray, ...]
    """The fields of a `PackedSequences`."""
    style_weights_path: Path
    is_rewrite_path: Path

    @classmethod
    def from_rows(cls, rows: Sequence[Row], num_styles: int) -> Self:
        """Store `rows`, whose style indices are below `num_styles`."""
        style_weights = np.zeros((len(rows), num_styles), np.float32)
        for weights, row in zip(style_weights, rows, strict=True):
            weights[[*row.style_weights]] = [*row.style_weights.values()]
        columns = zip(*((row.token_ids, row.segment_ids, row.labels) for row in rows), strict=True)
        return cls(
            tuple(map(RaggedArray.from_rows, columns)),
            store_array(style_weights),
            store_array(np.array([row.is_rewrite for row in rows])),
        )

    def __len__(self) -> int:
        return len(load_mmap_array(self.is_rewrite_path))

    def collate_rows(self, indices: Sequence[int]) -> Batch:
        """Return the batch of the rows `indices`, which must all be of one kind."""
        sequences = tuple(pad_sequences(column.read_rows(indices)) for column in self.columns)
        style_weights = torch.from_numpy(load_mmap_array(self.style_weights_path)[list(indices)])
        is_rewrite = bool(load_mmap_array(self.is_rewrite_path)[indices[0]])
        token_counts = (sequences[-1] != PAD_ID).sum() * _get_term_mask(is_rewrite)
        return Batch((sequences, style_weights, is_rewrite), token_counts)


class StyleModelLoss(nn.Module):
    """The cross-entropy of `decoder` on corpus sentences, or on rewrites of plain captions."""

    def __init__(self, decoder: PretrainedLm) -> None:
        super().__init__()
        self.decoder = decoder

    @override
    def forward(
        self, sequences: tuple[Tensor, ...], style_weights: Tensor, is_rewrite: bool
    ) -> Tensor:
        """Return the summed losses, (2,). `sequences` holds the fields of a `PackedSequences`."""
        # Gains are learned without the rewriter, as were those on which the rewriter was trained.
        self.decoder.set_lora_scale(float(is_rewrite))
        loss = self.decoder.compute_losses(PackedSequences(*sequences), style_weights).sum()
        return loss * _get_term_mask(is_rewrite).to(loss.device)

    def pad_to_bucket(self, *inputs: Any) -> tuple[Any, ...]:
        """Return `inputs` unchanged, since this model is never captured in a CUDA graph."""
        return inputs


@dataclass(frozen=True)
class StyleModelTask:
    """Train `trained_part` on `train_rows`, in their order. The batch size counts rows."""

    name: str
    config: TrainingConfig
    seed: int
    precision: Precision
    spec: StyleModelSpec
    initial_weights_path: Path | None
    trained_part: TrainedPart
    train_rows: StoredRows
    valid_rows: StoredRows
    rewrite_weight: float
    """The weight of the loss on rewrites. The loss on corpus sentences has the rest."""
    style_names: tuple[str, ...] = ()
    """The name of each style, if this task trains them."""

    @cached_property
    def fingerprint(self) -> str:
        """The digest of all fields, by which the task's checkpoints are found."""
        return compute_digest(self)

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weights of the two loss terms."""
        return {"corpus": 1.0 - self.rewrite_weight, "rewrite": self.rewrite_weight}

    @property
    def validation_size(self) -> int:
        """The number of validation rows."""
        return len(self.valid_rows)

    def build_model(self, dtype: torch.dtype) -> StyleModelLoss:
        """Return the style model with its loss. Pretrained weights compute in `dtype`."""
        num_styles = load_mmap_array(self.train_rows.style_weights_path).shape[1]
        decoder = self.spec.build(num_styles, dtype)
        weights: Mapping[str, Tensor] = (
            load_file(self.initial_weights_path) if self.initial_weights_path else {}
        )
        decoder.load_state_dict({**decoder.state_dict(), **weights})
        for name, parameter in decoder.named_parameters():
            parameter.requires_grad_(self.trained_part in name)
        return StyleModelLoss(decoder)

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return Adam for the trainable parameters of `model`."""
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        return torch.optim.Adam(
            parameters, self.config.learning_rate, betas=(0.8, 0.98), eps=1e-10, fused=True
        )

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index`. After the last row, the rows repeat."""
        batch_size, row_count = self.config.micro_batch_size, len(self.train_rows)
        positions = range(index * batch_size, (index + 1) * batch_size)
        return self.train_rows.collate_rows([position % row_count for position in positions])

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return the loss per token of `model`, and by how much each style lowers its own."""
        scores = {"loss": self._compute_loss(model, range(len(self.valid_rows)), 1)}
        style_weights = load_mmap_array(self.valid_rows.style_weights_path)
        for index, name in enumerate(self.style_names):
            if rows := style_weights[:, index].nonzero()[0].tolist():
                losses = [
                    self._compute_loss(model, rows, scale) for scale in (0, IMPROVEMENT_SCALE)
                ]
                scores[f"improvement/{name}"] = losses[0] - losses[1]
        return scores

    def _compute_loss(self, model: nn.Module, row_indices: Iterable[int], scale: float) -> float:
        """Return the loss per token of some validation rows, with `scale` times their gains."""
        device, loss_sum, token_count = next(model.parameters()).device, 0.0, 0.0
        for index in row_indices:
            batch = self.valid_rows.collate_rows([index])
            sequences, style_weights, is_rewrite = move_to_device(batch.inputs, device)
            loss_sum += float(model(sequences, scale * style_weights, is_rewrite).sum())
            token_count += float(batch.token_counts.sum())
        return loss_sum / token_count


def _get_term_mask(is_rewrite: bool) -> Tensor:
    return torch.tensor([not is_rewrite, is_rewrite], dtype=torch.float32)
