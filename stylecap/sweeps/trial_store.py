"""The persistent records of a sweep's trials, from which an interrupted sweep resumes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from stylecap.config.sweep import TrialParameters
from stylecap.evaluation.tradeoff_curves import TradeoffPoint
from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest
from stylecap.training.runner import MetricPoints

RECORD_FILE = "record.json"
QUARTERS_PER_TRIAL = 4
"""A trial's progress is counted in quarters of its final stage's steps."""


class TrialMetrics(BaseModel):
    """One evaluation of a trial's model. A higher `score` is better."""

    score: float
    metric_name: str
    tradeoff_curves: dict[str, list[TradeoffPoint]] = {}
    """For each style, the content score and transfer accuracy at each strength."""
    strengths: dict[str, float] = {}
    """For each style, the strength at which `score` was reached."""


class TrialRecord(BaseModel):
    """The state and results of one trial.

    It is also the trial's `RunLogger`, because only the driver process connects to MLflow.
    """

    parameters: TrialParameters
    start_time: float
    end_time: float = 0
    elapsed_seconds: float = 0
    status: Literal["running", "finished", "stopped early", "failed"] = "running"
    error_message: str = ""
    metrics_by_quarter: dict[int, TrialMetrics] = {}
    """The evaluations, by the number of quarters completed."""
    training_curves: dict[str, list[tuple[int, dict[str, float]]]] = {}
    """For each stage, its (step, metrics) pairs."""
    tables: dict[str, list[dict[str, str]]] = {}

    @property
    def latest_metrics(self) -> TrialMetrics:
        """The last evaluation. The trial must have at least one."""
        return self.metrics_by_quarter[max(self.metrics_by_quarter)]

    def open(self) -> None:
        """Do nothing: `TrialStore` saves the record."""

    def end_task(self, task_name: str) -> None:
        """Do nothing: a trial's stages have no runs of their own."""

    def log_curves(self, task_name: str, points: MetricPoints) -> None:
        """Add `points` to the curves of `task_name`, replacing any at the same steps."""
        metrics_by_step = dict(self.training_curves.get(task_name, []))
        metrics_by_step |= {step: dict(metrics) for step, metrics in points}
        self.training_curves[task_name] = sorted(metrics_by_step.items())

    def log_table(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Store `rows` as the table `name`."""
        self.tables[name] = [dict(row) for row in rows]


@dataclass(frozen=True)
class TrialStore:
    """A sweep's `directory`, with a subdirectory for each trial named by its parameters' digest."""

    directory: Path

    def get_model_directory(self, parameters: TrialParameters) -> Path:
        """Return the output directory of the trial with `parameters`."""
        return self._get_trial_directory(parameters) / "model"

    def load_record(self, parameters: TrialParameters) -> TrialRecord:
        """Return the saved record of the trial with `parameters`, or else a new one."""
        record = _read_record(self._get_trial_directory(parameters) / RECORD_FILE)
        return record or TrialRecord(parameters=parameters, start_time=time.time())

    def save_record(self, record: TrialRecord) -> None:
        """Write `record` atomically, replacing its trial's previous one."""
        path = self._get_trial_directory(record.parameters) / RECORD_FILE
        write_text_atomically(path, record.model_dump_json())

    def list_records(self) -> list[TrialRecord]:
        """Return all the saved records, in the order in which their trials started."""
        records = filter(None, map(_read_record, self.directory.glob(f"*/{RECORD_FILE}")))
        return sorted(records, key=lambda record: record.start_time)

    def _get_trial_directory(self, parameters: TrialParameters) -> Path:
        return self.directory / compute_digest(parameters)


def _read_record(path: Path) -> TrialRecord | None:
    """Return None if the record is missing or in another format, so that its trial runs again."""
    try:
        return TrialRecord.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
