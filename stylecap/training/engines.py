"""The `Engine` protocol that the trainer uses, and its single-process PyTorch implementation."""

from pathlib import Path
from typing import Any, Protocol, override

import torch
from torch import Tensor, nn

from stylecap.models.precision import get_default_device, resolve_dtype
from stylecap.training.checkpoint import CheckpointLayout
from stylecap.training.objective import Objective
from stylecap.training.task import TrainingTask


class Engine(Protocol):
    """Owns the model and its optimizer. Every worker must make the same calls in the same order."""

    rank: int
    world_size: int
    device: torch.device
    dtype: torch.dtype
    layout: CheckpointLayout

    def backward(self, inputs: tuple[Any, ...], loss_weights: Tensor) -> Tensor:
        """Accumulate the gradient of one micro-batch, and return its unweighted loss terms.

        `loss_weights` and the result are (num_terms,).
        """

    def step(self, learning_rate: float) -> None:
        """Clip the accumulated gradients, update the parameters, and reset the gradients."""

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Return the sum of `values` over all workers."""

    def list_local_parameters(self) -> list[Tensor]:
        """Return this worker's parameters; under ZeRO-3, its partition of each."""

    def get_unsharded_model(self) -> nn.Module:
        """Return a module with complete weights, which rank 0 can run without the other workers."""

    def save(self, directory: Path) -> None:
        """Write the model and optimizer state to `directory`."""

    def load(self, directory: Path) -> None:
        """Restore the model and optimizer state from `directory`."""


def set_learning_rate(optimizer: Any, learning_rate: float) -> None:
    """Set each parameter group's learning rate, scaled by the group's optional `rate` entry."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group.get("rate", 1)


def save_state(state: object, path: Path | str) -> None:
    """Write `state` to `path` with `torch.save`. A failed write raises `OSError` with its errno.

    Given a path instead of a file, `torch.save` would report a full disk without an errno.
    """
    try:
        with Path(path).open("wb") as file:
            torch.save(state, file)
    except RuntimeError as error:
        # After a failed write, torch raises a second error when it closes the archive. Ray sends
        # only the outermost exception to the driver, so that one must have the errno.
        if isinstance(write_error := error.__context__, OSError):
            raise OSError(write_error.errno, write_error.strerror, str(path)) from error
        raise


class TorchEngine(Engine):
    """An `Engine` that trains `task` in one process, on one device."""

    rank = 0
    world_size = 1
    layout = CheckpointLayout.from_workers(0)

    def __init__(self, task: TrainingTask) -> None:
        self.device = get_default_device()
        self.dtype = resolve_dtype(task.precision, self.device)
        self._objective = Objective(task, self.device, self.dtype)
        self._max_grad_norm = task.config.max_grad_norm
        self._optimizer = task.build_optimizer(self._objective.model)

    @override
    def backward(self, inputs: tuple[Any, ...], loss_weights: Tensor) -> Tensor:
        total_loss, losses = self._objective(loss_weights, inputs)
        total_loss.backward()
        return losses

    @override
    def step(self, learning_rate: float) -> None:
        if self._max_grad_norm:
            nn.utils.clip_grad_norm_(self._objective.parameters(), self._max_grad_norm)
        set_learning_rate(self._optimizer, learning_rate)
        self._optimizer.step()
        self._objective.zero_grad()

    @override
    def all_reduce_sum(self, values: Tensor) -> Tensor:
        return values

    @override
    def list_local_parameters(self) -> list[Tensor]:
        return list(self._objective.parameters())

    @override
    def get_unsharded_model(self) -> nn.Module:
        return self._objective.model

    @override
    def save(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        state = [self._objective.state_dict(), self._optimizer.state_dict()]
        save_state(state, directory / "state.pt")

    @override
    def load(self, directory: Path) -> None:
        model_state, optimizer_state = torch.load(directory / "state.pt", self.device)
        self._objective.load_state_dict(model_state)
        self._optimizer.load_state_dict(optimizer_state)
