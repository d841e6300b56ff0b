"""The Tune callback that reports each trial to the log, the trial store and MLflow."""

import logging
from typing import Any, override

import ray.tune
from ray.tune.experiment import Trial

from stylecap.config.sweep import SweepSettings, TrialParameters
from stylecap.io.hashing import compute_digest
from stylecap.sweeps.trainable import get_trial_parameters
from stylecap.sweeps.trial_store import QUARTERS_PER_TRIAL, TrialRecord, TrialStore
from stylecap.tracking.mlflow_logger import MlflowLogger

log = logging.getLogger(__name__)


class TrialLoggerCallback(ray.tune.Callback):
    """Sets each trial's final status in `store`, and logs it as a child run of `parent_logger`."""

    def __init__(
        self, sweep: SweepSettings, store: TrialStore, parent_logger: MlflowLogger
    ) -> None:
        self._sweep, self._store, self._parent_logger = sweep, store, parent_logger
        self._loggers_by_digest: dict[str, MlflowLogger] = {}

    @override
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as an empty callback: Tune saves it only for the unused `Tuner.restore`."""
        return ray.tune.Callback, ()

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Start an MLflow run for `trial`, unless it has one or its result is already stored."""
        record = self._load_record(trial)
        digest = compute_digest(record.parameters)
        if record.status in ("running", "failed") and digest not in self._loggers_by_digest:
            settings = self._sweep.get_settings(record.parameters, {"register": None})
            run_name = _format_parameters(record.parameters)
            self._loggers_by_digest[digest] = MlflowLogger(settings, run_name, self._parent_logger)
            self._loggers_by_digest[digest].open()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Log the curves and scores that `trial` has so far."""
        self._log_to_mlflow(self._load_record(trial))

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Record that `trial` finished or was pruned."""
        record = self._load_record(trial)
        is_finished = QUARTERS_PER_TRIAL in record.metrics_by_quarter
        record.status = "finished" if is_finished else "stopped early"
        metrics = record.latest_metrics
        self._end_trial(record, f"{metrics.metric_name} {metrics.score:.4g}")

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Record that `trial` failed."""
        record = self._load_record(trial)
        record.status = "failed"
        record.error_message = record.error_message or "the trial's process exited unexpectedly."
        self._end_trial(record, record.error_message)

    def close(self) -> None:
        """Mark the MLflow runs of unfinished trials as killed."""
        for logger in self._loggers_by_digest.values():
            logger.end_run(None, "KILLED")

    def _load_record(self, trial: Trial) -> TrialRecord:
        return self._store.load_record(get_trial_parameters(trial.config))

    def _log_to_mlflow(self, record: TrialRecord) -> None:
        if not (logger := self._loggers_by_digest.get(compute_digest(record.parameters))):
            return
        for task_name, points in record.training_curves.items():
            logger.log_curves(task_name, points)
        for name, rows in record.tables.items():
            logger.log_table(name, rows)
        for quarters, metrics in record.metrics_by_quarter.items():
            strengths = {f"strength/{style}": value for style, value in metrics.strengths.items()}
            logger.log_scores(quarters, {"score": metrics.score} | strengths)

    def _end_trial(self, record: TrialRecord, summary: str) -> None:
        self._log_to_mlflow(record)
        if logger := self._loggers_by_digest.pop(compute_digest(record.parameters), None):
            model_directory = self._store.get_model_directory(record.parameters)
            run_status = "FAILED" if record.status == "failed" else "FINISHED"
            logger.end_run(model_directory if record.metrics_by_quarter else None, run_status)
        self._store.save_record(record)
        status = record.status if logger else f"{record.status} (cached)"
        log.info("%s: %s; %s", _format_parameters(record.parameters), status, summary)


def _format_parameters(parameters: TrialParameters) -> str:
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in parameters.items()
    )
