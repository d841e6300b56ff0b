"""The `Engine` that trains with DeepSpeed, on one or more workers, at ZeRO stages 0 to 3."""

import errno
import math
from functools import cached_property
from pathlib import Path
from typing import Any, override

import deepspeed
import torch
from torch import Tensor, distributed, nn

from stylecap.distributed import compat
from stylecap.models.precision import resolve_dtype
from stylecap.training.checkpoint import CheckpointLayout
from stylecap.training.engines import Engine, save_state, set_learning_rate
from stylecap.training.objective import Objective
from stylecap.training.optimizers.muon import Muon, orthogonalize_matrices
from stylecap.training.task import TrainingTask

BUCKET_SIZE = 2**24
"""The elements in a communication bucket. DeepSpeed's default allocates 2 GB for any model."""
CHECKPOINT_TAG = "engine"


class _Zero3Leaf(nn.Module):
    """Wraps `model` so that ZeRO-3 gathers all of its parameters once per micro-batch.

    Gathering at each call of a layer deadlocks when the workers' sequence lengths differ.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    @override
    def forward(
        self, dummy_input: Tensor, loss_weights: Tensor, inputs: Any
    ) -> tuple[Tensor, Tensor]:
        """Return the output of `model`. `dummy_input` is a scalar 0 that requires a gradient.

        ZeRO-3 releases the parameters when it computes an input's gradient, so one must have it.
        """
        total_loss, losses = self.model(loss_weights, inputs)
        return total_loss + dummy_input, losses


class DeepSpeedEngine(Engine):
    """An `Engine` that trains `task` on `device`, as one rank of the default process group."""

    def __init__(self, task: TrainingTask, zero_stage: int, device: torch.device) -> None:
        self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()
        self.device, self.dtype = device, resolve_dtype(task.precision, device)
        self.layout = CheckpointLayout.from_workers(self.world_size, zero_stage)
        self._task, self._zero_stage = task, zero_stage
        self._accumulation_steps = math.ceil(task.config.micro_batches_per_step / self.world_size)
        self._has_pending_micro_batch = False

        compat.disable_shared_memory_op()
        self._objective = Objective(task, device, self.dtype, allow_cuda_graphs=zero_stage < 3)
        leaf_module = _Zero3Leaf(self._objective)
        deepspeed.utils.set_z3_leaf_modules(leaf_module, [_Zero3Leaf])
        optimizer = task.build_optimizer(self._objective.model)
        if isinstance(optimizer, Muon) and device.type == "cpu" and self.world_size > 1:
            optimizer.orthogonalize_matrices = self._orthogonalize_across_workers
        self._engine, *_ = deepspeed.initialize(
            model=leaf_module,
            optimizer=optimizer,
            config={
                "train_micro_batch_size_per_gpu": 1,
                "gradient_accumulation_steps": self._accumulation_steps,
                "gradient_clipping": task.config.max_grad_norm,
                "zero_allow_untested_optimizer": True,
                "zero_optimization": {
                    "stage": zero_stage,
                    "reduce_bucket_size": BUCKET_SIZE,
                    "allgather_bucket_size": BUCKET_SIZE,
                },
            },
        )
        # DeepSpeed's own writer reports a full disk without an errno or the system's message.
        compat.set_checkpoint_writer(self._engine, save_state)
        if self.world_size == 1 and zero_stage == 0:
            # DeepSpeed would still copy the gradients into a bucket and back.
            compat.disable_gradient_all_reduce(self._engine)

    @override
    def backward(self, inputs: tuple[Any, ...], loss_weights: Tensor) -> Tensor:
        if self._has_pending_micro_batch:
            # This ends the previous micro-batch. Only a step's last call updates the parameters.
            self._engine.step()
        self._has_pending_micro_batch = True
        dummy_input = torch.zeros((), device=self.device, requires_grad=True)
        total_loss, losses = self._engine(dummy_input, loss_weights, inputs)
        # Undo DeepSpeed's mean over workers and micro-batches: `loss_weights` already normalize.
        self._engine.backward(total_loss * self.world_size * self._accumulation_steps)
        return losses

    @override
    def step(self, learning_rate: float) -> None:
        set_learning_rate(self._engine.optimizer, learning_rate)
        self._engine.step()
        self._has_pending_micro_batch = False

    @override
    def all_reduce_sum(self, values: Tensor) -> Tensor:
        distributed.all_reduce(values)
        return values

    @override
    def list_local_parameters(self) -> list[Tensor]:
        return [*map(compat.get_local_partition, self._objective.parameters())]

    @override
    def get_unsharded_model(self) -> nn.Module:
        if self._zero_stage < 3:
            return self._objective.model
        # Under ZeRO-3 the sharded module can run only if all workers run it in lockstep.
        with deepspeed.zero.GatheredParameters(list(self._objective.parameters())):
            self._unsharded_copy.load_state_dict(self._objective.model.state_dict())
        return self._unsharded_copy

    @override
    def save(self, directory: Path) -> None:
        self._engine.save_checkpoint(directory, CHECKPOINT_TAG, save_latest=False)

    @override
    def load(self, directory: Path) -> None:
        loaded_path, _ = self._engine.load_checkpoint(directory, CHECKPOINT_TAG)
        if loaded_path is None:  # DeepSpeed would continue with the initial weights
            raise FileNotFoundError(errno.ENOENT, "No DeepSpeed checkpoint", str(directory))

    def _orthogonalize_across_workers(self, matrices: Tensor) -> Tensor:
        """Orthogonalize a shard of `matrices` on each worker, and all-gather the results.

        On one core, orthogonalizing all of them would take a quarter of a step.
        """
        shard_size = math.ceil(len(matrices) / self.world_size)
        indices = torch.arange(self.rank * shard_size, (self.rank + 1) * shard_size) % len(matrices)
        gathered = matrices.new_empty(self.world_size, shard_size, *matrices.shape[1:])
        distributed.all_gather([*gathered], orthogonalize_matrices(matrices[indices]).contiguous())
        return gathered.flatten(0, 1)[: len(matrices)]

    @cached_property
    def _unsharded_copy(self) -> nn.Module:
        return self._task.build_model(self.dtype).to(self.device)
