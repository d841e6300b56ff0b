"""The driver's side of training: reusing finished tasks, resuming, monitoring and stopping."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, override

import torch

from stylecap.artifacts import migrations
from stylecap.config import RunSettings
from stylecap.errors import ConfigError, TrainingError
from stylecap.io.hashing import compute_digest
from stylecap.io.interrupts import defer_interrupts
from stylecap.io.locks import lock_path
from stylecap.io.paths import get_home_directory
from stylecap.io.progress import show_progress
from stylecap.training.checkpoint import (
    CheckpointLayout,
    CheckpointManager,
    MetricsRecord,
    TrainerState,
)
from stylecap.training.checkpoint_backup import download_checkpoint, sync_checkpoints_to_s3
from stylecap.training.engines import TorchEngine
from stylecap.training.task import Budget, TrainingTask, TrainResult
from stylecap.training.trainer import Trainer, WorkerConfig

log = logging.getLogger(__name__)

MetricPoints = Sequence[tuple[int, Mapping[str, float]]]
"""Pairs of a step and the metrics at that step."""

FLUSH_INTERVAL_SECONDS = 5
"""The minimum interval between calls to the run logger, each of which blocks local training."""


class Executor(Protocol):
    """Runs functions and the trainer, in this process or on a cluster."""

    @property
    def layout(self) -> CheckpointLayout:
        """The layout of the checkpoints that this executor writes and can resume."""

    def start(self) -> None:
        """Acquire the resources that the other methods need. Later calls do nothing."""

    def map_shards[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        """Yield `function(shard)` for each of `shards`, in order."""

    def train(self, config: WorkerConfig, poll: Callable[[], None]) -> None:
        """Run the trainer until it exits, calling `poll` periodically on the calling thread.

        `poll` imports modules, so it must not be called while another thread may be importing.
        """


class RunLogger(Protocol):
    """Records a run's metrics and tables."""

    def open(self) -> None:
        """Start or resume the run. Later calls do nothing."""

    def log_curves(self, task_name: str, points: MetricPoints) -> None:
        """Log the metrics of the task `task_name`. `points` may repeat steps logged before."""

    def end_task(self, task_name: str) -> None:
        """Mark the task `task_name` as finished."""

    def log_table(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Log `rows` as the table `name`."""


class LocalExecutor(Executor):
    """An `Executor` that runs everything on the calling thread, without Ray or DeepSpeed."""

    layout = TorchEngine.layout

    @override
    def start(self) -> None:
        pass

    @override
    def map_shards[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        return map(function, shards)

    @override
    def train(self, config: WorkerConfig, poll: Callable[[], None]) -> None:
        poll()  # the slow first call must not count as the time of a training step
        with torch.inference_mode(False), torch.enable_grad():
            Trainer(config, TorchEngine(config.task)).run(poll)


class CheckpointingRunner:
    """A `TaskRunner` that reuses finished tasks and resumes interrupted ones.

    `executor` does the work, `settings` gives the checkpoint interval and backup location, and
    `run_logger` receives the metrics.
    """

    def __init__(
        self,
        executor: Executor,
        settings: RunSettings | None = None,
        run_logger: RunLogger | None = None,
    ) -> None:
        self._executor, self._run_logger = executor, run_logger
        self._checkpoint_uri = settings.checkpoint_uri if settings else None
        self._checkpoint_seconds = settings.checkpoint_seconds if settings else 60
        self.memory_cache: dict[str, Any] | None = None
        """The store of `memoize_result`, shared by the runs in one process. None disables it."""
        self.pause_fractions: dict[str, float] = {}
        """By task name, the fraction of its steps after which training pauses."""

    def memoize_result[Result](
        self, name: str, inputs: object, compute: Callable[[], Result]
    ) -> Result:
        """Return `compute()`, or the cached result `name` if `inputs` are unchanged."""
        if self.memory_cache is None:
            return compute()
        inputs_digest = compute_digest(inputs)
        if name not in self.memory_cache or self.memory_cache[name][0] != inputs_digest:
            self.memory_cache[name] = inputs_digest, compute()
        return self.memory_cache[name][1]

    def map_shards[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard], label: str
    ) -> list[Result]:
        """Return `function(shard)` for each of `shards`, showing progress under `label`."""
        if not shards:
            return []
        self._executor.start()
        results = []
        with show_progress(label) as update_progress:
            for result in self._executor.map_shards(function, shards):
                results.append(result)
                update_progress(len(results) / len(shards), "")
        return results

    def train(self, task: TrainingTask, budget: Budget) -> TrainResult:
        """Train `task` within `budget`, or for `task.config.steps` if that is set."""
        budget = Budget(task.config.steps) if task.config.steps else budget
        checkpoints = self._prepare_checkpoint_directory(task, budget)
        pause_step = math.ceil(self.pause_fractions.get(task.name, 0) * (budget.steps or 0))
        with (
            lock_path(checkpoints.directory),
            sync_checkpoints_to_s3(checkpoints, self._checkpoint_uri),
        ):
            state = checkpoints.load_state()
            if state.finished or (pause_step and state.best_step and state.step >= pause_step):
                log.info("%s: reused from an earlier run with the same inputs.", task.name)
                self._log_records(task, next(checkpoints.tail_metrics()))
            else:
                self._check_resumable(task, state, checkpoints.directory)
                action = (
                    f"resuming from step {state.step}" if state.step else "training from scratch"
                )
                log.info("%s: %s.", task.name, action)
                config = WorkerConfig(
                    task,
                    budget,
                    checkpoints,
                    self._checkpoint_seconds,
                    start_time=time.time() - state.seconds,
                    pause_step=max(pause_step, state.step + 1) if pause_step else None,
                )
                self._run_workers(config)
                state = checkpoints.load_state()
        if self._run_logger:
            self._run_logger.end_task(task.name)
        records = next(checkpoints.tail_metrics())
        weights_path = checkpoints.get_best_weights_path(state.best_step)
        return TrainResult(weights_path, state.seconds, records[-1].metrics if records else {})

    def log_table(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Log `rows` as the run's table artifact `name`, unless there are none."""
        if self._run_logger and rows:
            self._run_logger.log_table(name, rows)

    def _prepare_checkpoint_directory(
        self, task: TrainingTask, budget: Budget
    ) -> CheckpointManager:
        name = f"{task.name}-{compute_digest(task.fingerprint, budget)}"
        directory = get_home_directory() / "stages" / name
        with lock_path(directory):
            if not directory.exists():
                self._migrate_format_1_checkpoint(task, budget, directory)
            directory.mkdir(parents=True, exist_ok=True)
        return CheckpointManager(directory)

    def _migrate_format_1_checkpoint(
        self, task: TrainingTask, budget: Budget, directory: Path
    ) -> None:
        """Move the checkpoint that format 1 stored for `task`, locally or on S3, to `directory`."""
        name = migrations.get_format_1_checkpoint_name(task, budget)
        checkpoints = CheckpointManager(directory.with_name(name))
        with lock_path(checkpoints.directory):
            if self._checkpoint_uri and not checkpoints.directory.exists():
                download_checkpoint(checkpoints, self._checkpoint_uri)
            if checkpoints.state_path.exists():
                migrations.migrate_checkpoint_directory(checkpoints.directory, directory)

    def _check_resumable(self, task: TrainingTask, state: TrainerState, directory: Path) -> None:
        if state.step and state.layout and state.layout != self._executor.layout:
            raise ConfigError(
                f"the stage {task.name!r} was interrupted at step {state.step} with "
                f"{state.layout.format_settings()}, and resumes only with the same settings.\n"
                f"Use them again, or delete {directory} to train from scratch."
            )

    def _run_workers(self, config: WorkerConfig) -> None:
        """Run the trainer, and forward its metrics to the progress bar and the run logger."""
        task, checkpoints = config.task, config.checkpoints
        checkpoints.stop_path.unlink(missing_ok=True)
        checkpoints.error_path.unlink(missing_ok=True)
        self._executor.start()
        record_reader = checkpoints.tail_metrics()
        resume_step = checkpoints.load_state().step
        saved_records = [record for record in next(record_reader) if record.step <= resume_step]
        self._log_records(task, saved_records)
        latest_metrics: dict[str, float] = {}
        pending_records: list[MetricsRecord] = []
        next_flush_time = 0.0

        def request_stop() -> None:
            checkpoints.stop_path.touch()
            log.info("Saving a checkpoint. Run the same command to resume from it.")

        def poll_metrics() -> None:
            nonlocal next_flush_time
            if self._run_logger:
                self._run_logger.open()  # slow the first time, so it overlaps with worker start-up
            for record in next(record_reader):
                pending_records.append(record)
                latest_metrics.update(record.metrics)
                update_progress(record.progress, _format_status(record.step, latest_metrics))
            if pending_records and time.monotonic() >= next_flush_time:
                self._log_records(task, pending_records)
                pending_records.clear()
                next_flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS

        with (
            show_progress(task.name) as update_progress,
            defer_interrupts(request_stop) as defer_errors,
        ):
            try:
                self._executor.train(config, defer_errors(poll_metrics))
            finally:
                next_flush_time = 0
                defer_errors(poll_metrics)()
        if checkpoints.error_path.exists():
            raise TrainingError(checkpoints.error_path.read_text())

    def _log_records(self, task: TrainingTask, records: list[MetricsRecord]) -> None:
        if self._run_logger and records:
            self._run_logger.open()
            points = [(record.step, record.metrics) for record in records]
            self._run_logger.log_curves(task.name, points)


def _format_status(step: int, metrics: Mapping[str, float]) -> str:
    loss_names = [name for name in ("train/loss", "valid/loss") if name in metrics]
    return "  ".join([f"step {step}", *(f"{name} {metrics[name]:.3f}" for name in loss_names)])
