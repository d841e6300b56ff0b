"""The protocols between recipes and the trainer, and the records and helpers that they share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import Optimizer

from stylecap.config import Precision, TrainingConfig

ValidationScores = dict[str, float]


class Batch(NamedTuple):
    """One micro-batch, on the CPU."""

    inputs: tuple[Any, ...]
    """The model's arguments: tensors, booleans or tuples of them. It returns the summed losses."""
    token_counts: Tensor
    """(num_terms,): the number of tokens over which each loss term is summed."""


@dataclass(frozen=True)
class TrainResult:
    """The outcome of training one task."""

    weights_path: Path
    """The safetensors file of the weights with the lowest validation loss."""
    seconds: float
    """The training time, summed over all attempts."""
    metrics: Mapping[str, float]
    """Those of the last step, including its validation."""


@dataclass(frozen=True)
class Budget:
    """Training ends at the first limit reached or, if there is no limit, by early stopping."""

    steps: int | None = None
    seconds: float | None = None
    early_stopping: bool = False
    """Whether early stopping applies even though a limit is set."""

    def get_seconds_spent(self, result: TrainResult) -> float:
        """Return the training time of `result`, capped at `seconds`.

        Later tasks get the remaining time; the cap keeps a slow start-up from reducing it.
        """
        return min(result.seconds, self.seconds or 0)


class TrainingTask(Protocol):
    """One model to train. It holds only configs and paths, so it is cheap to send to workers."""

    @property
    def name(self) -> str:
        """The stage name, which prefixes its metrics, its settings and its checkpoint directory."""

    @property
    def fingerprint(self) -> str:
        """A hash of the task's config and inputs: the key for reusing or resuming its training."""

    @property
    def config(self) -> TrainingConfig:
        """The hyperparameters."""

    @property
    def seed(self) -> int:
        """The seed of initialization, sampling and dropout."""

    @property
    def precision(self) -> Precision:
        """The precision of the forward and backward passes."""

    @property
    def loss_weights(self) -> dict[str, float]:
        """The weight of each loss term by name, in the order in which the model returns them."""

    @property
    def validation_size(self) -> int:
        """The size of the validation set, in the unit of `config.micro_batch_size`."""

    def build_model(self, dtype: torch.dtype) -> nn.Module:
        """Return the model, with any frozen weights in `dtype`.

        Its `pad_to_bucket(*inputs)` must pad to one of a few shapes without changing the loss.
        """

    def build_optimizer(self, model: nn.Module) -> Optimizer:
        """Return the optimizer of the trainable parameters of `model`."""

    def get_batch(self, index: int) -> Batch:
        """Return micro-batch number `index`, as a pure function of `seed` and `index`."""

    def compute_validation_scores(self, model: nn.Module) -> ValidationScores:
        """Return the scores of the unsharded `model`. The score `loss` selects the best weights."""


class TaskRunner(Protocol):
    """Runs a recipe's work, on Ray or in this process."""

    def map_shards[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard], label: str
    ) -> list[Result]:
        """Return `function(shard)` for each of `shards`, showing progress under `label`."""

    def train(self, task: TrainingTask, budget: Budget) -> TrainResult:
        """Train `task` within `budget`."""

    def memoize_result[Result](
        self, name: str, inputs: object, compute: Callable[[], Result]
    ) -> Result:
        """Return `compute()`. A sweep's trials reuse the result `name` while `inputs` are equal."""

    def log_table(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Log `rows` as the run's table artifact `name`."""


def transpose_columns(columns: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """Transpose `columns` into rows for `log_table`, truncated to the shortest column."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]


def move_to_device(inputs: Any, device: torch.device) -> Any:
    """Return `inputs`, which may be nested tuples, with each CPU tensor copied to `device`."""
    if isinstance(inputs, tuple):
        return tuple(move_to_device(element, device) for element in inputs)
    if isinstance(inputs, Tensor) and device.type == "cuda":
        return inputs.pin_memory().to(device, non_blocking=True)
    return inputs


def load_weights_with_prefix(path: Path, prefix: str) -> dict[str, Tensor]:
    """Return the state dict of the submodule `prefix` from the safetensors file `path`."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in load_file(path).items()
        if name.startswith(prefix)
    }
