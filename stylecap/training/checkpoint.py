"""A task's checkpoint directory, through which the workers and the driver also communicate."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from stylecap.io.atomic import write_atomically

STATE_FILE = "state.json"
METRICS_FILE = "curves.jsonl"


class CheckpointLayout(BaseModel, frozen=True):
    """The engine configuration that wrote a checkpoint. Only an equal one can resume it."""

    engine: Literal["torch", "deepspeed"]
    zero_stage: int = 0
    world_size: int | None = None
    """None if the checkpoint is not sharded, so that any number of workers can resume it."""

    @classmethod
    def from_workers(cls, workers: int, zero_stage: int = 0) -> Self:
        """Return the layout that `workers` Ray Train workers write; 0 means in-process training."""
        if not workers:
            return cls(engine="torch")
        world_size = workers if zero_stage else None
        return cls(engine="deepspeed", zero_stage=zero_stage, world_size=world_size)

    def format_settings(self) -> str:
        """Return the settings that can resume this layout, for an error message."""
        if self.engine == "torch":
            return "`workers` 0"
        return f"`workers` {self.world_size or '1 or more'} and zero={self.zero_stage}"


class TrainerState(BaseModel):
    """The state that a resumed run needs in addition to the engine's checkpoint."""

    step: int = 0
    """The number of optimizer steps completed."""
    seconds: float = 0
    """The training time so far, summed over all attempts."""
    progress: float = 0
    """The fraction of the budget that is spent."""
    best_loss: float | None = None
    best_step: int = 0
    non_improving_validation_count: int = 0
    validation_seconds: float | None = None
    """The duration of the latest validation."""
    finished: bool = False
    layout: CheckpointLayout | None = None


class MetricsRecord(BaseModel):
    """The metrics reported at one step: a line of the metrics file."""

    step: int
    progress: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class CheckpointManager:
    """Reads and writes the state, checkpoints, best weights and metrics in `directory`."""

    directory: Path

    @property
    def state_path(self) -> Path:
        """The committed `TrainerState`, which identifies the valid checkpoint."""
        return self.directory / STATE_FILE

    @property
    def stop_path(self) -> Path:
        """The file that the driver creates to make the workers save a checkpoint and exit."""
        return self.directory / "stop"

    @property
    def error_path(self) -> Path:
        """The file in which a worker writes the message of a `UserError`."""
        return self.directory / "error.txt"

    def get_checkpoint_path(self, step: int) -> Path:
        """Return the directory of the engine's checkpoint at `step`."""
        return self.directory / f"checkpoint-{step}"

    def get_best_weights_path(self, step: int) -> Path:
        """Return the file of the weights that had the lowest validation loss, at `step`."""
        return self.directory / f"best-{step}.safetensors"

    def load_state(self) -> TrainerState:
        """Return the committed state, or the initial state if there is none."""
        if not self.state_path.exists():
            return TrainerState()
        return TrainerState.model_validate_json(self.state_path.read_bytes())

    def commit_state(self, state: TrainerState) -> None:
        """Write `state` atomically, then delete the checkpoints and weights that it supersedes."""
        with write_atomically(self.state_path) as temporary_path:
            temporary_path.write_text(state.model_dump_json())
        for checkpoint_path in self.directory.glob("checkpoint-*"):
            if state.finished or checkpoint_path != self.get_checkpoint_path(state.step):
                shutil.rmtree(checkpoint_path)
        for weights_path in self.directory.glob("best-*"):
            if weights_path != self.get_best_weights_path(state.best_step):
                weights_path.unlink()

    def append_metrics(self, record: MetricsRecord) -> None:
        """Append `record` to the metrics file."""
        with (self.directory / METRICS_FILE).open("a") as file:
            # The leading newline terminates a line that a killed process left incomplete.
            file.write(f"\n{record.model_dump_json()}\n")

    def tail_metrics(self) -> Iterator[list[MetricsRecord]]:
        """Yield, without end, the list of complete records appended since the previous yield."""
        with (self.directory / METRICS_FILE).open("a+") as file:
            file.seek(0)
            partial_line = ""
            while True:
                *lines, partial_line = (partial_line + file.read()).split("\n")
                complete_lines = [line for line in lines if line.endswith("}}")]
                yield [MetricsRecord.model_validate_json(line) for line in complete_lines]
