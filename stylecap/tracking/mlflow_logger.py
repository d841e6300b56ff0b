"""Logging a training run to MLflow: its settings, metrics, tables and model.

MLflow is optional and slow to import, so it is imported inside functions.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stylecap.artifacts.mlflow_store import (
    get_experiment_id,
    is_tracking_server,
    is_tracking_uri_set,
    open_mlflow_client,
    translate_mlflow_errors,
)
from stylecap.config import PivotSettings, RunSettings, flatten_settings
from stylecap.errors import TrackingError
from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest, get_file_signatures
from stylecap.io.installation import format_install_hint
from stylecap.io.locks import lock_path
from stylecap.tracking.active_runs import (
    PARENT_RUN_TAG,
    get_run_id_directory,
    mark_dead_runs_killed,
    start_watchdog,
)
from stylecap.tracking.provenance import get_provenance_tags
from stylecap.tracking.registry import log_model, register_model
from stylecap.tracking.retry_queue import RetryQueue
from stylecap.training.runner import MetricPoints

log = logging.getLogger(__name__)

TABLES_TAG = "mlflow.loggedArtifacts"
"""The tag that lists the artifacts which MLflow's UI shows as tables."""
MAX_PARAMETER_LENGTH = 6000
KEYS_IGNORED_ON_RESUME = {
    "out",
    "overwrite",
    "register",
    "checkpoints",
    "checkpoint_seconds",
    "workers",
    "fewest_workers",
    "zero",
}
"""The settings that may differ between a run and its resumption."""


class MlflowLogger:
    """A `RunLogger` that writes the run of `settings` to MLflow. Only the driver has one.

    Once the run is open, a failure to log does not end it: calls wait in a `RetryQueue`. `name`
    defaults to the name of the output directory. With `parent`, the run is a child of that run.
    `extra_parameters` are logged in addition to the settings.
    """

    def __init__(
        self,
        settings: RunSettings,
        name: str = "",
        parent: "MlflowLogger | None" = None,
        **extra_parameters: Any,
    ) -> None:
        self._settings, self._parent, self._extra_parameters = settings, parent, extra_parameters
        self._name = name or settings.out.name
        self._is_open = self._has_ended = False
        self._client: Any = None
        self._run_id = ""
        self._child_run_ids: dict[str, str] = {}
        self._last_step_by_metric: dict[str, int] = {}
        self._retry_queue = RetryQueue()
        identity = (
            settings.to_dict(exclude=KEYS_IGNORED_ON_RESUME),
            get_file_signatures(settings.list_input_paths()),
            extra_parameters,
            parent and self._name,
        )
        self._run_id_path = get_run_id_directory() / compute_digest(identity)
        self._exit_stack = ExitStack()
        # Taken before any cache lock, since two identical runs could otherwise deadlock.
        self._exit_stack.enter_context(lock_path(self._run_id_path))

    def open(self) -> None:
        """Create the run, or resume the unfinished one with the same settings and input files."""
        if self._is_open:
            return
        self._is_open = True
        if not (find_spec("mlflow") or is_tracking_server() or self._settings.register_as):
            log.warning("The run is not logged: MLflow is missing. %s", format_install_hint())
            return
        if self._parent:
            self._client = self._parent._client
            self._submit_call(self._start_run)
            return
        try:
            with open_mlflow_client("start the MLflow run") as self._client:
                mark_dead_runs_killed(self._client)
                self._start_run()
        finally:
            if not self._run_id:
                self._client = None  # there is no run for `end_run` to terminate
        watchdog = self._exit_stack.enter_context(start_watchdog())
        self._exit_stack.callback(watchdog.kill)
        log.info("MLflow run %s", self._run_id)

    def log_curves(self, task_name: str, points: MetricPoints) -> None:
        """Log `points` with the prefix `task_name`, skipping steps that are already logged."""
        prefixed_points = [
            (step, {f"{task_name}/{name}": value for name, value in metrics.items()})
            for step, metrics in points
        ]
        self._submit_call(
            lambda: self._log_metrics(self._get_task_run_id(task_name), prefixed_points)
        )

    def log_scores(self, step: int, scores: Mapping[str, float]) -> None:
        """Log `scores` at `step`, without a prefix."""
        self._submit_call(lambda: self._log_metrics(self._run_id, [(step, scores)]))

    def end_task(self, task_name: str) -> None:
        """Mark the child run of the task `task_name` as finished, if it has one."""
        self._submit_call(lambda: self._terminate_child_run(task_name))

    def log_table(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Log `rows` as `NAME.json`, replacing an earlier table; MLflow's `log_table` appends."""
        table = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
        self._submit_call(lambda: self._write_table(f"{name}.json", table))

    def log_artifacts(self, directory: Path) -> None:
        """Log the files in `directory`."""
        self._submit_call(lambda: self._client.log_artifacts(self._run_id, str(directory)))

    def end_run(
        self, model_directory: Path | None, status: str = "FINISHED", destination: str = ""
    ) -> None:
        """Log the model in `model_directory`, register it if required, and end the run.

        A failed registration ends the run as FAILED, and raises a `TrackingError` that gives the
        model's location: `destination`, or by default `model_directory`. Later calls do nothing.
        """
        if self._has_ended:
            return
        try:
            self._retry_queue.flush()
            if model_directory and (name := self._settings.register_as):
                self._register_model(model_directory, name, destination or str(model_directory))
            elif model_directory:
                self._submit_call(lambda: log_model(self._client, self._run_id, model_directory))
        except BaseException as error:
            status = _get_failure_status(error)
            raise
        finally:
            self._close_run(status)

    def _submit_call(self, call: Callable[[], object]) -> None:
        if self._client:
            self._retry_queue.submit_call(call)

    def _register_model(self, directory: Path, name_and_alias: str, location: str) -> None:
        try:
            self.open()
            with translate_mlflow_errors(f"register the model as {name_and_alias!r}"):
                log_model(self._client, self._run_id, directory)
                uri = register_model(self._client, self._run_id, name_and_alias)
        except Exception as error:  # whatever the cause, the user must learn where the model is
            raise TrackingError(
                f"{error}\nThe model is saved in {location}. To register it, repeat the run with "
                "`overwrite`; finished stages are reused."
            ) from error
        log.info("Registered %s", uri)

    def _close_run(self, status: str) -> None:
        """Set `status` and release the run-id file."""
        self._has_ended = True
        with self._exit_stack:
            self._submit_call(lambda: self._terminate_runs(status))
            if self._retry_queue.pending_count:
                log.warning("The MLflow run is incomplete. Run the same command to log the rest.")
            elif self._client and status == "FINISHED":
                self._run_id_path.unlink(missing_ok=True)

    def _start_run(self) -> None:
        if self._run_id_path.exists():
            stored_run_id = self._run_id_path.read_text()
            self._run_id = self._resume_run(f"attributes.run_id = '{stored_run_id}'")
        if not self._run_id:
            tags = get_provenance_tags(self._settings)
            if self._parent:
                tags[PARENT_RUN_TAG] = self._parent._run_id
            parameters = self._settings.to_dict() | self._extra_parameters
            self._run_id = self._create_run(self._name, tags, parameters)
            write_text_atomically(self._run_id_path, self._run_id)

    def _terminate_runs(self, status: str) -> None:
        for run_id in (*self._child_run_ids.values(), self._run_id):
            self._client.set_terminated(run_id, status)

    def _terminate_child_run(self, task_name: str) -> None:
        if task_name in self._child_run_ids:
            self._client.set_terminated(self._child_run_ids[task_name])
            del self._child_run_ids[task_name]

    def _get_task_run_id(self, task_name: str) -> str:
        """Return the run for a task's metrics. A pivot has many tasks, so each has a child run."""
        if self._parent or not isinstance(self._settings, PivotSettings):
            return self._run_id
        if task_name not in self._child_run_ids:
            run_id = self._resume_run(
                f"tags.`{PARENT_RUN_TAG}` = '{self._run_id}' "
                f"and attributes.run_name = '{task_name}'"
            )
            if not run_id:
                parameters = self._settings.get_task_config(task_name).model_dump(mode="json")
                run_id = self._create_run(task_name, {PARENT_RUN_TAG: self._run_id}, parameters)
            self._child_run_ids[task_name] = run_id
        return self._child_run_ids[task_name]

    def _resume_run(self, run_filter: str) -> str:
        """Reopen the first run that matches `run_filter`, and return its id, or "" if none does."""
        runs = self._client.search_runs([get_experiment_id(self._client)], run_filter)
        if not runs:
            return ""
        run_id = runs[0].info.run_id
        self._client.update_run(run_id, "RUNNING")
        for name in runs[0].data.metrics:
            history = self._client.get_metric_history(run_id, name)
            self._last_step_by_metric[name] = max(metric.step for metric in history)
        return run_id

    def _create_run(self, name: str, tags: dict[str, str], parameters: dict[str, Any]) -> str:
        from mlflow.entities import Param

        run = self._client.create_run(get_experiment_id(self._client), tags=tags, run_name=name)
        params = [
            Param(key, str(value)[:MAX_PARAMETER_LENGTH])
            for key, value in flatten_settings(parameters).items()
        ]
        self._client.log_batch(run.info.run_id, params=params)
        return run.info.run_id

    def _log_metrics(self, run_id: str, points: MetricPoints) -> None:
        from mlflow.entities import Metric

        # A copy, so that the retry of a failed call sends the same points.
        last_steps = dict(self._last_step_by_metric)
        new_metrics, timestamp_ms = [], int(1000 * time.time())
        for step, metrics in points:
            for name, value in metrics.items():
                if step > last_steps.get(name, 0):
                    last_steps[name] = step
                    new_metrics.append(Metric(name, value, timestamp_ms, step))
        self._client.log_batch(run_id, new_metrics)
        self._last_step_by_metric = last_steps

    def _write_table(self, file_name: str, table: dict[str, Any]) -> None:
        self._client.log_dict(self._run_id, table, file_name)
        entries = json.loads(self._client.get_run(self._run_id).data.tags.get(TABLES_TAG, "[]"))
        if (entry := {"path": file_name, "type": "table"}) not in entries:
            self._client.set_tag(self._run_id, TABLES_TAG, json.dumps([*entries, entry]))


@contextmanager
def start_mlflow_run(settings: RunSettings, **extra_parameters: Any) -> Iterator[MlflowLogger]:
    """Yield the logger of a run, which ends as FAILED or KILLED if the block raises.

    The run is opened immediately if MLFLOW_TRACKING_URI is set, so that an unreachable store is
    reported before any work is done. The default store is opened when it is first needed.
    """
    run_logger = MlflowLogger(settings, **extra_parameters)
    try:
        if is_tracking_uri_set():
            run_logger.open()
        yield run_logger
    except BaseException as error:
        run_logger.end_run(None, _get_failure_status(error))
        raise


def _get_failure_status(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"
