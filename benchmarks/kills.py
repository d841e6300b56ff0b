"""Kill training at random times, and compare the weights with those of an uninterrupted run.

docs/benchmarks.md describes the method.
Usage: python benchmarks/kills.py [--kills 10] [dln nmt pivot]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple, get_args

import cyclopts
import psutil

Recipe = Literal["nmt", "dln", "pivot"]

STYLECAP_EXECUTABLE = Path(sys.executable).with_name("stylecap")
STEPS_BY_RECIPE = {"nmt": 800, "dln": 400, "pivot": 250}
POLL_INTERVAL_SECONDS = 0.1
TIMEOUT_SECONDS = 600

DRIVER = "driver"
# For each failure mode: the target process's name up to its first dot, or `DRIVER`; and the signal.
FAILURE_MODES = {
    "worker": ("ray::RayTrainWorker", signal.SIGKILL),
    "node": ("raylet", signal.SIGKILL),
    "driver": (DRIVER, signal.SIGKILL),
    "SIGTERM": (DRIVER, signal.SIGTERM),
}


class Progress(NamedTuple):
    """A point in a run, which may also fall in start-up or export."""

    reported_step_count: int
    seconds_since_report: float


class TrainingRun:
    """Training on the synthetic dataset, with private caches and a checkpoint every 0.5 s."""

    process: subprocess.Popen

    def __init__(self, recipe: Recipe, directory: Path) -> None:
        self._home_directory = directory / "home"
        self._output_directory = directory / "out"
        self._log_path = directory / "log"
        self._command = [
            *(str(STYLECAP_EXECUTABLE), "train", recipe, "--workers", "2"),
            *("--out", str(self._output_directory), "--steps", str(STEPS_BY_RECIPE[recipe])),
            *("--set", "checkpoint_seconds=0.5"),
        ]
        self._start()

    def poll_progress(self) -> Iterator[Progress]:
        """Yield the progress until the model exists. Restart the command if a kill has ended it."""
        step_count, report_time = self._count_reported_steps(), time.monotonic()
        while (exit_code := self.process.poll()) is None or not self._output_directory.exists():
            has_failed = exit_code is not None and not self._expects_exit
            if has_failed or time.monotonic() - report_time > TIMEOUT_SECONDS:
                raise SystemExit(
                    f"A run failed or hung unexpectedly:\n{self._log_path.read_text()}"
                )
            if exit_code is not None:
                self._start()
            if (new_step_count := self._count_reported_steps()) != step_count:
                step_count, report_time = new_step_count, time.monotonic()
            yield Progress(step_count, time.monotonic() - report_time)
            time.sleep(POLL_INTERVAL_SECONDS)

    def inject_failure(self, rng: Random) -> str:
        """Apply a random one of the `FAILURE_MODES` whose target is alive, and return its name."""
        processes_by_name = {DRIVER: psutil.Process(self.process.pid)}
        children = processes_by_name[DRIVER].children(recursive=True)
        for child in rng.sample(children, len(children)):
            with suppress(psutil.Error):
                processes_by_name[child.name().partition(".")[0]] = child
        mode = rng.choice(
            [name for name, (target, _) in FAILURE_MODES.items() if target in processes_by_name]
        )
        target, signal_number = FAILURE_MODES[mode]
        processes_by_name[target].send_signal(signal_number)
        if mode != "worker":  # the run must recover from a lost worker without a restart
            self._expects_exit = True
            self.process.wait(TIMEOUT_SECONDS)
        return mode

    def read_weights(self) -> dict[Path, bytes]:
        """Return the content of each weights file of the model, by relative path."""
        paths = self._output_directory.rglob("*.safetensors")
        return {path.relative_to(self._output_directory): path.read_bytes() for path in paths}

    def _start(self) -> None:
        self._expects_exit = False
        environment = os.environ | {"STYLECAP_HOME": str(self._home_directory)}
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)

    def _count_reported_steps(self) -> int:
        """Count the distinct steps in the metrics files, where a line's first field is `step`."""
        return sum(
            len({line.partition(",")[0] for line in metrics_path.read_text().split()})
            for metrics_path in self._home_directory.glob("stages/*/curves.jsonl")
        )


@contextmanager
def start_run(recipe: Recipe) -> Iterator[TrainingRun]:
    """Yield a run of `recipe` in a temporary directory, and kill it on exit."""
    with tempfile.TemporaryDirectory() as directory:
        run = TrainingRun(recipe, Path(directory))
        try:
            yield run
        finally:
            run.process.kill()


def main(*recipes: Recipe, kills: int = 10, seed: int = 0) -> None:
    """Exit with status 1 unless every killed run ends with the expected weights.

    Args:
        recipes: The recipes to train. The default is all.
        kills: The number of kills for each recipe. If a run ends first, a new one gets the rest.
        seed: The seed of the kill times and the failure modes.
    """
    rng, recovered_count = Random(seed), 0
    recipes = recipes or get_args(Recipe)
    for recipe in recipes:
        with start_run(recipe) as reference_run:
            timeline = list(reference_run.poll_progress())
            expected_weights = reference_run.read_weights()
        remaining_count = kills
        while remaining_count:
            with start_run(recipe) as run:
                failures = [
                    run.inject_failure(rng)
                    for kill_point in sorted(rng.sample(timeline, remaining_count))
                    if any(progress >= kill_point for progress in run.poll_progress())
                ]
                list(run.poll_progress())
                is_identical = run.read_weights() == expected_weights
            remaining_count -= len(failures)
            recovered_count += is_identical * len(failures)
            outcome = "identical" if is_identical else "DIFFERENT"
            print(f"{recipe}: {outcome} weights after", *failures, flush=True)
    total_count = kills * len(recipes)
    print(f"{recovered_count} of {total_count} kills ended with bit-identical weights.")
    sys.exit(recovered_count < total_count)


if __name__ == "__main__":
    cyclopts.run(main)
