"""The Tune trainable, which runs a training recipe and pauses it for evaluation."""

import time
from contextlib import ExitStack
from typing import Any

import ray.tune
import torch

from stylecap.config.sweep import SweepSettings, TrialParameters
from stylecap.distributed.driver import get_recipe
from stylecap.distributed.executor import RayExecutor
from stylecap.sweeps.objectives import build_objective
from stylecap.sweeps.trial_store import QUARTERS_PER_TRIAL, TrialMetrics, TrialRecord, TrialStore
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

GRID_POINT_KEY = "grid_point"
MAX_ERROR_LENGTH = 300


def get_trial_parameters(tune_config: dict[str, Any]) -> TrialParameters:
    """Return the parameters in `tune_config`, which a grid search nests under one key."""
    return tune_config.get(GRID_POINT_KEY, tune_config)


class RecipeTrainable(ray.tune.Trainable):
    """Runs trials one after another in one actor, and caches in memory the data that they share."""

    def setup(
        self, config: dict[str, Any], sweep: SweepSettings, store: TrialStore, cpu_count: int
    ) -> None:
        """Prepare the actor for the trial `config`. Each process gets `cpu_count` threads."""
        self._sweep, self._store, self._cpu_count = sweep, store, cpu_count
        self._memory_cache: dict[str, Any] = {}
        torch.set_num_threads(cpu_count)
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        """Switch to the trial `config`, and return True to tell Tune that the actor is reusable."""
        self._parameters = get_trial_parameters(config)
        can_be_pruned = self._sweep.trial_count and self._sweep.prune
        self._milestones = [1, QUARTERS_PER_TRIAL] if can_be_pruned else [QUARTERS_PER_TRIAL]
        return True

    def step(self) -> dict[str, Any]:
        """Train up to the next milestone, unless its score is already stored, and report it."""
        quarters, record = self._milestones.pop(0), self._store.load_record(self._parameters)
        if quarters not in record.metrics_by_quarter:
            self._run_to_milestone(quarters, record)
        return {
            "score": record.metrics_by_quarter[quarters].score,
            "quarters": quarters,
            "done": not self._milestones or record.status == "stopped early",
        }

    def _run_to_milestone(self, quarters: int, record: TrialRecord) -> None:
        """Save in `record` the metrics after `quarters`, or the error that prevented them."""
        record.status, record.error_message = "running", ""
        self._store.save_record(record)
        start_time = time.monotonic()
        try:
            metrics = self._train_and_evaluate(quarters / QUARTERS_PER_TRIAL, record)
            record.metrics_by_quarter[quarters] = metrics
        except Exception as error:
            message = " ".join(str(error).split())
            record.error_message = message[:MAX_ERROR_LENGTH] or type(error).__name__
            raise
        finally:
            record.elapsed_seconds += time.monotonic() - start_time
            record.end_time = time.time()
            self._store.save_record(record)

    def _train_and_evaluate(self, step_fraction: float, record: TrialRecord) -> TrialMetrics:
        sweep, output_directory = self._sweep, self._store.get_model_directory(self._parameters)
        settings = sweep.get_trial_settings(self._parameters, output_directory)
        with ExitStack() as cleanup:
            executor = (
                RayExecutor(settings, cleanup, self._cpu_count)
                if settings.workers
                else LocalExecutor()
            )
            runner = CheckpointingRunner(executor, settings, record)
            runner.memory_cache = self._memory_cache
            runner.pause_fractions = {sweep.final_task_name: step_fraction}
            objective = runner.memoize_result(
                "objective", sweep, lambda: build_objective(sweep, runner)
            )
            return objective(get_recipe(settings)(settings, runner))
