"""Detecting MLflow runs whose process has died, and marking them as killed.

Each unfinished run has a run-id file, which its process keeps locked. Run as a program, this module
is the watchdog: it waits until its parent process exits, and then marks the unlocked runs.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from stylecap.artifacts.mlflow_store import create_client, get_tracking_uri
from stylecap.errors import UserError
from stylecap.io.hashing import compute_digest
from stylecap.io.locks import lock_path
from stylecap.io.paths import get_home_directory

PARENT_RUN_TAG = "mlflow.parentRunId"


def get_run_id_directory() -> Path:
    """Return the directory of the run-id files of the current MLflow store."""
    return get_home_directory() / "unfinished" / compute_digest(get_tracking_uri())


def mark_dead_runs_killed(client: Any) -> None:
    """Set the status of each running run whose process has died, and of its children, to KILLED."""
    for path in get_run_id_directory().glob("[!.]*"):
        # The lock fails if the run is alive, and the file is gone if the run has just finished.
        with suppress(UserError, FileNotFoundError), lock_path(path, "the run is alive"):
            _mark_run_killed(client, path.read_text())


def start_watchdog() -> subprocess.Popen[bytes]:
    """Start the watchdog process. The caller kills it once it has ended its run normally."""
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _mark_run_killed(client: Any, run_id: str) -> None:
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    for run_filter in (f"attributes.run_id = '{run_id}'", f"tags.`{PARENT_RUN_TAG}` = '{run_id}'"):
        for run in client.search_runs(experiment_ids, f"{run_filter} and status = 'RUNNING'"):
            client.set_terminated(run.info.run_id, "KILLED")


if __name__ == "__main__":
    sys.stdin.read()  # returns when the parent's end of the pipe closes
    mark_dead_runs_killed(create_client())
