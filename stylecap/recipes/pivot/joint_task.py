"""The pivot paper's last training task, which trains its three models together."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stylecap.config import Precision
from stylecap.config.pivot import JointConfig
from stylecap.data.arrays import load_mmap_array, store_array
from stylecap.io.hashing import compute_digest
from stylecap.recipes.captioning.task import CaptionTask
from stylecap.recipes.pivot.joint_loss import JointLoss
from stylecap.recipes.translation.task import TranslationTask
from stylecap.text.tokenizer import Tokenizer
from stylecap.training.optimizers.row_adam import RowAdam
from stylecap.training.task import Batch, TrainingTask, ValidationScores, move_to_device

SUBTASK_NAMES = "captioner", "translator", "autoencoder"


def store_shared_word_ids(translator_tokenizer: Tokenizer, other_tokenizer: Tokenizer) -> Path:
    """Store the (2, shared_word_count) ids that each word has in the two tokenizers.

    Special tokens, whose pieces are empty, are excluded.
    """
    other_ids = {piece: token_id for token_id, piece in enumerate(other_tokenizer.pieces) if piece}
    id_pairs = [
        (token_id, other_ids[piece])
        for token_id, piece in enumerate(translator_tokenizer.pieces)
        if piece in other_ids
    ]
    return store_array(np.array(id_pairs, np.int64).reshape(-1, 2).T.copy())


@dataclass(frozen=True)
class JointTask:
    """Each step has a batch of all three subtasks. A connection term is a mean over words."""

    name: str
    config: JointConfig
    seed: int
    precision: Precision
    captioner: CaptionTask
    translator: TranslationTask
    autoencoder: TranslationTask
    initial_weights_path: Path
    pivot_words_path: Path
    """The ids of the words shared by the translator's source side and the captioner."""
    target_words_path: Path
    """The ids of the words shared by the translator's target side and the autoencoder."""

    @cached_property
    def fingerprint(self) -> str:
        """The digest of all fields, by which the task's checkpoints are found."""
        return compute_digest(self)

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weights of the three cross-entropies and the two connection terms (Eq. 17)."""
        return dict.fromkeys(SUBTASK_NAMES, 1.0) | {
            "pivot_term": self.config.lambda_ * self.config.pivot_term,
            "target_term": self.config.lambda_ * self.config.target_term,
        }

    @property
    def validation_size(self) -> int:
        """The mean number of validation examples of the subtasks."""
        return sum(subtask.validation_size for subtask in self._subtasks) // len(SUBTASK_NAMES)

    def build_model(self, dtype: torch.dtype) -> nn.Module:
        """Return the three models with their joint loss, loaded from `initial_weights_path`."""
        model = JointLoss(
            self.captioner.build_model(dtype),
            self.translator.build_model(dtype),
            self.autoencoder.build_model(dtype),
        )
        model.load_state_dict(model.state_dict() | load_file(self.initial_weights_path))
        return model

    def build_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """Return `RowAdam` for `model`, with weight decay on matrices only.

        It equals AdamW, unless `nmt.optimizer` or `autoencoding.optimizer` makes gradients sparse.
        """
        matrices = [parameter for parameter in model.parameters() if parameter.dim() == 2]
        other_parameters = [parameter for parameter in model.parameters() if parameter.dim() != 2]
        groups: list[dict[str, Any]] = [
            {"params": matrices},
            {"params": other_parameters, "weight_decay": 0.0},
        ]
        learning_rate, weight_decay = self.config.learning_rate, self.config.weight_decay
        return RowAdam(groups, learning_rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch `index` of each subtask, and the ids of the shared words."""
        batches = [subtask.get_batch(index) for subtask in self._subtasks]
        inputs = (*(batch.inputs for batch in batches), *self._shared_word_ids)
        token_counts = [*(batch.token_counts for batch in batches), self._shared_word_counts]
        return Batch(inputs, torch.cat(token_counts))

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return each term of the loss of `model`, and their weighted sum `loss`."""
        assert isinstance(model, JointLoss)
        losses = [
            subtask.compute_validation_scores(model.get_submodule(name))["loss"]
            for name, subtask in zip(SUBTASK_NAMES, self._subtasks, strict=True)
        ]
        word_ids = move_to_device(self._shared_word_ids, next(model.parameters()).device)
        distances = model.compute_connection_terms(*word_ids)
        losses += (distances.cpu() / self._shared_word_counts.clamp(min=1)).tolist()
        scores = dict(zip(self.loss_weights, losses, strict=True))
        total_loss = sum(weight * scores[name] for name, weight in self.loss_weights.items())
        return {"loss": total_loss} | {f"loss/{name}": loss for name, loss in scores.items()}

    @property
    def _subtasks(self) -> list[TrainingTask]:
        return [self.captioner, self.translator, self.autoencoder]

    @cached_property
    def _shared_word_ids(self) -> tuple[Tensor, ...]:
        paths = self.pivot_words_path, self.target_words_path
        return tuple(torch.tensor(load_mmap_array(path)) for path in paths)

    @property
    def _shared_word_counts(self) -> Tensor:
        return torch.tensor([float(word_ids.shape[1]) for word_ids in self._shared_word_ids])
