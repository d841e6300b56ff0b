"""The training loop, which every model and every engine shares."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from stylecap.errors import TrainingError
from stylecap.io.atomic import write_atomically
from stylecap.models.precision import enable_autocast
from stylecap.training.checkpoint import CheckpointManager, MetricsRecord
from stylecap.training.engines import Engine
from stylecap.training.task import Budget, TrainingTask, ValidationScores, move_to_device

DECAY_START_FRACTION = 0.3
MIN_RELATIVE_IMPROVEMENT = 0.001
"""A smaller decrease of the validation loss updates the best weights, but counts as a plateau."""


@dataclass(frozen=True)
class WorkerConfig:
    """Everything that a worker needs to train one task."""

    task: TrainingTask
    budget: Budget
    checkpoints: CheckpointManager
    checkpoint_seconds: float
    """The interval between checkpoints."""
    start_time: float
    """The `time.time()` from which training time is measured, moved back by earlier attempts."""
    pause_step: int | None = None
    """The step after which the workers validate, save a checkpoint and exit."""


class MicroBatch(NamedTuple):
    """One micro-batch, on the worker's device."""

    global_index: int
    is_active: bool
    """False for padding: all workers must run equally many passes, so extra ones have weight 0."""
    inputs: tuple[Any, ...]
    token_counts: Tensor


def get_learning_rate_multiplier(step: int, progress: float, warmup_steps: int) -> float:
    """Return the learning-rate multiplier: linear warmup, constant, then linear decay.

    The warmup follows `step`, and the decay follows `progress`, the fraction of the budget spent.
    """
    warmup = min(1, (step + 1) / warmup_steps)
    decay = min(1, (1 - progress) / (1 - DECAY_START_FRACTION))
    return warmup * decay


class Trainer:
    """Trains `config.task` with `engine` on one worker, from its checkpoint if there is one."""

    def __init__(self, config: WorkerConfig, engine: Engine) -> None:
        self._config, self._engine = config, engine
        self._task, self._checkpoints = config.task, config.checkpoints
        self._is_main_rank = engine.rank == 0
        self._loss_weights = torch.tensor([*self._task.loss_weights.values()], device=engine.device)
        self._state = self._checkpoints.load_state()
        if self._state.step and not self._state.finished:
            engine.load(self._checkpoints.get_checkpoint_path(self._state.step))
        self._state.layout = engine.layout
        self._attempt_start_time = time.time()
        self._initial_step, self._initial_progress = self._state.step, self._state.progress
        self._prefetched_batches: list[MicroBatch] = []

    def run(self, on_step: Callable[[], None] = lambda: None) -> None:
        """Train until the budget is spent or the driver requests a stop.

        `on_step` is called between steps.
        """
        state, validation_interval = self._state, self._task.config.validation_interval
        last_save_time = last_report_time = time.time()
        loss_sums, token_sums = torch.zeros(2, len(self._loss_weights))
        while not state.finished:
            local_losses, token_counts = self._run_step()
            state.step += 1
            losses, state.progress, is_save_due, is_stop_requested = self._synchronize_workers(
                local_losses, last_save_time
            )
            self._check_finite(losses)
            loss_sums += losses
            token_sums += token_counts.cpu()

            state.finished = state.progress >= 1
            should_pause = state.step == self._config.pause_step
            should_exit = state.finished or should_pause or is_stop_requested
            should_validate = (
                state.finished or should_pause or state.step % validation_interval == 0
            )
            if should_validate or state.step % self._task.config.REPORT_INTERVAL_STEPS == 0:
                interval_seconds = time.time() - last_report_time
                self._report_metrics(loss_sums, token_sums, interval_seconds, should_validate)
                loss_sums.zero_()
                token_sums.zero_()
                last_report_time = time.time()
            if should_exit or is_save_due:
                self._save_checkpoint()
                last_save_time = time.time()
            if should_pause or is_stop_requested:
                return
            on_step()

    def _run_step(self) -> tuple[Tensor, Tensor]:
        """Take one optimizer step.

        Returns this worker's summed losses and all workers' token counts, both (num_terms,).
        """
        engine, state = self._engine, self._state
        batches = self._prefetched_batches or self._load_micro_batches(state.step)
        local_token_counts = torch.stack([batch.token_counts for batch in batches]).sum(0)
        token_counts = engine.all_reduce_sum(local_token_counts)
        # With the global token count, the gradient does not depend on the number of workers.
        loss_weights = self._loss_weights / token_counts.clamp(min=1)
        losses = torch.zeros_like(token_counts)
        for batch in batches:
            self._seed_dropout(batch.global_index)
            batch_losses = engine.backward(batch.inputs, batch.is_active * loss_weights)
            losses += batch.is_active * batch_losses
        # Loading here overlaps with the backward pass, which a GPU is still running.
        self._prefetched_batches = self._load_micro_batches(state.step + 1)
        config = self._task.config
        multiplier = get_learning_rate_multiplier(state.step, state.progress, config.WARMUP_STEPS)
        engine.step(config.learning_rate * multiplier)
        return losses, token_counts

    def _load_micro_batches(self, step: int) -> list[MicroBatch]:
        """Return this worker's micro-batches for `step`, padded to an equal count per worker."""
        engine, batch_count = self._engine, self._task.config.micro_batches_per_step
        padded_count = math.ceil(batch_count / engine.world_size) * engine.world_size
        batches = []
        for position in range(engine.rank, padded_count, engine.world_size):
            global_index = step * batch_count + position % batch_count
            is_active = position < batch_count
            inputs, token_counts = self._task.get_batch(global_index)
            inputs, token_counts = move_to_device((inputs, is_active * token_counts), engine.device)
            batches.append(MicroBatch(global_index, is_active, inputs, token_counts))
        return batches

    def _seed_dropout(self, batch_index: int) -> None:
        seed = int(np.random.SeedSequence([self._task.seed, batch_index]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._engine.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _synchronize_workers(
        self, local_losses: Tensor, last_save_time: float
    ) -> tuple[Tensor, float, bool, bool]:
        """Return all workers' losses, the progress, and whether to save and whether to stop.

        Clocks and file system caches differ between workers, so rank 0 decides for all of them.
        Its decisions are broadcast in the same all-reduce as the losses.
        """
        is_save_due = time.time() - last_save_time >= self._config.checkpoint_seconds
        is_stop_requested = self._checkpoints.stop_path.exists()
        decisions = torch.tensor([self._compute_progress(), is_save_due, is_stop_requested])
        decisions = (decisions * self._is_main_rank).to(local_losses)
        reduced = self._engine.all_reduce_sum(torch.cat([local_losses, decisions])).cpu()
        progress, save_flag, stop_flag = reduced[-3:].tolist()
        return reduced[:-3], progress, bool(save_flag), bool(stop_flag)

    def _compute_progress(self) -> float:
        """Return the fraction of the budget that is spent, by whichever limit is nearest."""
        budget, state = self._config.budget, self._state
        fractions = [state.step / budget.steps] if budget.steps else []
        if budget.seconds:
            remaining_fraction = 1 - self._initial_progress
            deadline = self._config.start_time + budget.seconds
            available_seconds = max(
                deadline - self._attempt_start_time - self._estimate_validation_seconds(),
                # Worker start-up counts against the budget, but never for more than half of it.
                budget.seconds * remaining_fraction / 2,
            )
            attempt_fraction = (time.time() - self._attempt_start_time) / available_seconds
            fractions.append(self._initial_progress + remaining_fraction * attempt_fraction)
        if budget.early_stopping or not fractions:
            patience = self._task.config.early_stopping_patience
            fractions.append(state.non_improving_validation_count / patience)
        return min(1, max(fractions))

    def _estimate_validation_seconds(self) -> float:
        """Return the time to reserve for the final validation.

        Until one has been timed, a validation example is assumed to cost half a training example.
        """
        if self._state.validation_seconds is not None:
            return self._state.validation_seconds
        config, step_count = self._task.config, self._state.step - self._initial_step
        example_count = step_count * config.micro_batch_size * config.micro_batches_per_step
        local_example_count = example_count / self._engine.world_size
        seconds_per_example = (time.time() - self._attempt_start_time) / local_example_count
        return seconds_per_example * self._task.validation_size / 2

    def _check_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            name = self._task.name
            raise TrainingError(
                f"the loss of the stage {name!r} is not finite at step {self._state.step}. "
                f"Lower `{name}.learning_rate` (now {self._task.config.learning_rate:g}).\n"
                f"The last finite checkpoint, if any, is in {self._checkpoints.directory}."
            )

    def _run_validation(self) -> ValidationScores:
        """Validate on rank 0, and update the best weights and the early-stopping count."""
        start_time, state, engine = time.time(), self._state, self._engine
        model, scores = engine.get_unsharded_model(), {}
        if self._is_main_rank:
            with torch.no_grad(), enable_autocast(engine.device, engine.dtype):
                scores = self._task.compute_validation_scores(model.eval())
            model.train()
        local_loss = torch.tensor([scores.get("loss", 0.0)], device=engine.device)
        reduced_loss = engine.all_reduce_sum(local_loss)
        self._check_finite(reduced_loss)

        loss, best_loss = float(reduced_loss), state.best_loss
        is_best = best_loss is None or loss < best_loss
        is_marginal = best_loss is not None and loss > (1 - MIN_RELATIVE_IMPROVEMENT) * best_loss
        if is_marginal or not is_best:
            state.non_improving_validation_count += 1
        if is_best:
            state.best_loss, state.best_step = loss, state.step
            if self._is_main_rank:
                self._save_best_weights(model)
        state.validation_seconds = time.time() - start_time
        return scores

    def _save_best_weights(self, model: nn.Module) -> None:
        # safetensors rejects tensors that share storage, as tied weights do.
        weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        path = self._checkpoints.get_best_weights_path(self._state.step)
        with write_atomically(path) as temporary_path:
            save_file(weights, temporary_path)

    def _report_metrics(
        self, loss_sums: Tensor, token_sums: Tensor, interval_seconds: float, should_validate: bool
    ) -> None:
        """Append a metrics record for the steps since the last one. The sums are (num_terms,)."""
        elapsed_seconds = time.time() - self._config.start_time
        scores = self._run_validation() if should_validate else {}
        if not self._is_main_rank:
            return
        mean_losses = loss_sums / token_sums.clamp(min=1)
        terms = zip(self._task.loss_weights, mean_losses.tolist(), token_sums.tolist(), strict=True)
        metrics = {
            "train/loss": float(mean_losses @ self._loss_weights.cpu()),
            **{f"train/loss/{name}": loss for name, loss, token_count in terms if token_count},
            **{f"valid/{name}": score for name, score in scores.items()},
            "tokens_per_second": float(token_sums.sum()) / interval_seconds,
            "seconds": elapsed_seconds,
            "memory_gb": psutil.Process().memory_info().rss / 1e9,
        }
        if self._engine.device.type == "cuda":
            metrics["gpu_memory_gb"] = torch.cuda.max_memory_reserved() / 1e9
        self._checkpoints.append_metrics(
            MetricsRecord(step=self._state.step, progress=self._state.progress, metrics=metrics)
        )

    def _save_checkpoint(self) -> None:
        engine, state = self._engine, self._state
        if not state.finished:
            # The step's loss was computed before the update, so the new weights are unchecked.
            parameters = engine.list_local_parameters()
            sums = [parameter.detach().sum().to(engine.device) for parameter in parameters]
            self._check_finite(engine.all_reduce_sum(torch.stack(sums).sum()))
            engine.save(self._checkpoints.get_checkpoint_path(state.step))
        if self._is_main_rank:
            state.seconds = time.time() - self._config.start_time
            self._checkpoints.commit_state(state)
