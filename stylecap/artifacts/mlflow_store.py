"""Access to the MLflow store: its URI, its client, its errors, and downloading models from it.

MLflow is optional and slow to import, so it and its dependencies are imported inside functions.
"""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from stylecap.errors import ArtifactError, DependencyError, TrackingError
from stylecap.io.atomic import write_atomically
from stylecap.io.cache import get_or_download
from stylecap.io.hashing import compute_digest
from stylecap.io.installation import format_install_hint
from stylecap.io.paths import MANIFEST_FILE, get_home_directory

EXPERIMENT_NAME = "stylecap"
DATABASE_FILE = "mlflow.db"
DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # With MLflow's defaults, a call to an unreachable server blocks for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
REGISTERED_MODEL_URI = re.compile(r"models:/+([^/@]+)(?:@([\w-]+)|/(\d+|latest))?/?")
"""Matches a `models:/` URI. Its groups are the name, the alias and the version."""
AUTHORIZATION_ERROR_CODES = {"UNAUTHENTICATED", "PERMISSION_DENIED", "CUSTOMER_UNAUTHORIZED"}
UNAVAILABLE_ERROR_CODES = {"TEMPORARILY_UNAVAILABLE", "ENDPOINT_NOT_FOUND"}
MAX_MESSAGE_LENGTH = 300


def get_tracking_uri() -> str:
    """Return MLFLOW_TRACKING_URI, or by default a SQLite database in the home directory."""
    if is_tracking_uri_set():
        return os.environ["MLFLOW_TRACKING_URI"]
    return f"sqlite:///{get_home_directory() / DATABASE_FILE}"


def is_tracking_uri_set() -> bool:
    """Return whether the user has selected a store with MLFLOW_TRACKING_URI."""
    return bool(os.environ.get("MLFLOW_TRACKING_URI"))


def is_tracking_server() -> bool:
    """Return whether the store is an MLflow server, as opposed to a database."""
    return get_tracking_uri().startswith(("http", "databricks"))


def create_client() -> Any:
    """Return an `MlflowClient` for the store, whose database is created if necessary."""
    _import_mlflow()
    from mlflow import MlflowClient

    with _lock_store():
        if not is_tracking_uri_set() and not (get_home_directory() / DATABASE_FILE).exists():
            # A kill during MLflow's schema migrations leaves a database that it cannot open again.
            with write_atomically(get_home_directory() / DATABASE_FILE) as temporary_path:
                MlflowClient(f"sqlite:///{temporary_path}")
        return MlflowClient(get_tracking_uri())


def get_experiment_id(client: Any) -> str:
    """Return the id of stylecap's experiment, which is created if necessary."""
    with _lock_store():
        if experiment := client.get_experiment_by_name(EXPERIMENT_NAME):
            return experiment.experiment_id
        # By default, a database store would keep artifacts in the working directory.
        local_artifact_uri = (get_home_directory() / "mlflow-artifacts").as_uri()
        artifact_uri = None if is_tracking_server() else local_artifact_uri
        tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on the runs
        return client.create_experiment(EXPERIMENT_NAME, artifact_uri, tags)


@contextmanager
def open_mlflow_client(action: str) -> Iterator[Any]:
    """Yield a client, within `translate_mlflow_errors(action)`."""
    with translate_mlflow_errors(action):
        yield create_client()


@contextmanager
def translate_mlflow_errors(action: str) -> Iterator[None]:
    """Raise the errors of MLflow, its database and its transports as a `TrackingError`.

    The message starts with "cannot `action`". A missing package is a `DependencyError`, and any
    other exception passes through unchanged.
    """
    _import_mlflow()
    try:
        yield
    except ModuleNotFoundError as error:  # MLflow imports a store's driver when it first needs it
        raise DependencyError(
            f"cannot {action}: the package {error.name!r} is missing. Install it."
        ) from error
    except _get_store_error_types() as error:
        reason = _remove_credentials(str(error)).partition("\n")[0][:MAX_MESSAGE_LENGTH]
        raise TrackingError(f"cannot {action}: {reason}{_format_remedy(error)}") from error


def download_mlflow_model(uri: str) -> tuple[Path, str]:
    """Download the model at the `models:/` or `runs:/` URI `uri`, unless it is cached.

    Returns its directory, and `uri` with any alias replaced by the version number.
    """
    with open_mlflow_client(f"fetch {uri}") as client:
        source_uri, run_id = uri, None
        if match := REGISTERED_MODEL_URI.fullmatch(uri):
            version = _get_model_version(client, *match.groups())
            uri, run_id = f"models:/{version.name}/{version.version}", version.run_id
            source_uri = client.get_model_version_download_uri(version.name, version.version)
        elif len(Path(uri).parts) == 2 and uri.startswith("runs:"):
            source_uri = f"{uri.rstrip('/')}/model"
        cache_key = compute_digest(get_tracking_uri(), source_uri, run_id)
        return get_or_download(cache_key, partial(_download_artifacts, source_uri, uri)), uri


def _import_mlflow() -> None:
    """Import MLflow with `DEFAULT_ENVIRONMENT`, and silence its warnings."""
    if not find_spec("mlflow"):
        raise DependencyError(f"this requires MLflow. {format_install_hint()}")
    os.environ.update(DEFAULT_ENVIRONMENT | os.environ)
    import mlflow

    for logger_name in (mlflow.__name__, "alembic"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)


def _lock_store() -> FileLock:
    """Return the lock that keeps two runs from both creating the database or the experiment."""
    return FileLock(get_home_directory() / "locks" / "mlflow")


def _get_store_error_types() -> tuple[type[Exception], ...]:
    """Return MLflow's exception, and those that it passes on from databases and artifact stores."""
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    error_types = MlflowException, SQLAlchemyError, OSError  # requests raises `OSError`s
    if not find_spec("boto3"):
        return error_types
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    return *error_types, Boto3Error, BotoCoreError, ClientError


def _format_remedy(error: Exception) -> str:
    """Return a line of advice for `error`, or "" if its type and error code do not show a cause."""
    from mlflow.exceptions import InvalidUrlException
    from requests import ConnectionError, Timeout
    from requests.exceptions import RetryError
    from sqlalchemy.exc import ArgumentError, OperationalError

    error_code = getattr(error, "error_code", None)
    if error_code in AUTHORIZATION_ERROR_CODES:
        return (
            "\nThe MLflow server denied access. Check MLFLOW_TRACKING_TOKEN, or "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        )
    # MLflow does not export its exception class for an unsupported scheme.
    has_unsupported_scheme = hasattr(error, "supported_uri_schemes")
    if has_unsupported_scheme or isinstance(error, InvalidUrlException | ArgumentError):
        return f"\nSet {_describe_store()} to the URL of an MLflow server or of a database."
    # MLflow wraps a failed request in an exception that has the generic code INTERNAL_ERROR.
    causes = error, error.__cause__, error.__context__
    connection_errors = ConnectionError, Timeout, RetryError, OperationalError
    is_connection_error = any(isinstance(cause, connection_errors) for cause in causes)
    if is_connection_error or error_code in UNAVAILABLE_ERROR_CODES:
        return f"\nThe MLflow store is unavailable. Check {_describe_store()}."
    return ""


def _describe_store() -> str:
    """Return the store's name for an error message, without any credentials in its URI."""
    uri = _remove_credentials(get_tracking_uri()).partition("?")[0]
    return f"MLFLOW_TRACKING_URI ({uri!r})" if is_tracking_uri_set() else repr(uri)


def _remove_credentials(text: str) -> str:
    """Return `text` without the `USER:PASSWORD@` part of any URI in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _download_artifacts(source_uri: str, model_uri: str, directory: Path) -> None:
    from mlflow.artifacts import download_artifacts

    with tempfile.TemporaryDirectory(dir=get_home_directory()) as temporary_directory:
        downloaded_path = download_artifacts(
            source_uri, dst_path=temporary_directory, tracking_uri=get_tracking_uri()
        )
        if not Path(downloaded_path, MANIFEST_FILE).exists():
            raise ArtifactError(f"{model_uri} is not a stylecap model: it has no {MANIFEST_FILE}")
        shutil.copytree(downloaded_path, directory)


def _get_model_version(client: Any, name: str, alias: str | None, version: str | None) -> Any:
    if alias:
        return client.get_model_version_by_alias(name, alias)
    if version and version != "latest":
        return client.get_model_version(name, version)
    if not (latest_versions := client.get_registered_model(name).latest_versions):
        raise ArtifactError(f"the registered model {name!r} has no versions")
    return max(latest_versions, key=lambda model_version: int(model_version.version))
