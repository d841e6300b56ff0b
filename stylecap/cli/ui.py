"""`stylecap ui`."""

import os
import sys
from typing import NoReturn

from stylecap.io.paths import get_home_directory

HOST = "127.0.0.1"


def run_mlflow_ui(*, port: int = 5000) -> None:
    """Start the MLflow UI on 127.0.0.1, to browse training runs.

    If MLFLOW_TRACKING_URI is a tracking server, only prints the URL of the runs on that server.

    Args:
        port: The port to listen on.
    """
    from stylecap.artifacts.mlflow_store import (
        get_experiment_id,
        get_tracking_uri,
        is_tracking_server,
        open_mlflow_client,
    )
    from stylecap.tracking.active_runs import mark_dead_runs_killed

    with open_mlflow_client("use MLflow") as client:
        mark_dead_runs_killed(client)
        base_url = get_tracking_uri() if is_tracking_server() else f"http://{HOST}:{port}"
        print(f"{base_url}/#/experiments/{get_experiment_id(client)}/runs", flush=True)
    if not is_tracking_server():
        _exec_mlflow_server(get_tracking_uri(), port)


def _exec_mlflow_server(tracking_uri: str, port: int) -> NoReturn:
    """Replace this process with an MLflow server for the store at `tracking_uri`."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts"]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri,
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": (get_home_directory() / "mlflow-artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # the job runners use 1.8 GB of memory
    }
    os.execve(sys.executable, command, os.environ | environment)
