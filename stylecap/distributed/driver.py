"""The driver of a training run: it locks the output, runs the recipe and publishes the model."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from stylecap.artifacts.resolver import is_model_uri, is_s3_uri, resolve_model_directory
from stylecap.config import AddStyleSettings, DlnSettings, NmtSettings, PivotSettings, RunSettings
from stylecap.distributed.cluster import (
    check_packages_installed,
    exit_on_sigterm,
    is_in_job_working_directory,
)
from stylecap.distributed.executor import RayExecutor
from stylecap.errors import ConfigError, OutputError
from stylecap.io.cache import lock_caches
from stylecap.io.hashing import compute_digest
from stylecap.io.locks import lock_path
from stylecap.io.model_directory import check_replaceable
from stylecap.io.paths import check_writable, get_home_directory
from stylecap.io.s3 import S3Directory
from stylecap.io.starter import check_outside_starter
from stylecap.recipes import captioning, pivot, style, translation
from stylecap.tracking.mlflow_logger import start_mlflow_run
from stylecap.training.runner import CheckpointingRunner, LocalExecutor
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

RECIPES = {
    AddStyleSettings: style,
    PivotSettings: pivot,
    DlnSettings: captioning,
    NmtSettings: translation,
}


def run_training(settings: RunSettings) -> Path:
    """Train the model that `settings` describe, and return its directory or S3 location."""
    if settings.workers:
        check_packages_installed(
            "ray", "deepspeed", alternative="Or set `workers` to 0, to train in this process."
        )
    with ExitStack() as exit_stack:
        settings, destination = exit_stack.enter_context(lock_output_directory(settings))
        run_logger = exit_stack.enter_context(start_mlflow_run(settings))
        executor = RayExecutor(settings, exit_stack) if settings.workers else LocalExecutor()
        get_recipe(settings)(settings, CheckpointingRunner(executor, settings, run_logger))
        upload_output(settings.out, destination)
        run_logger.end_run(settings.out, destination=format_location(destination))
    log.info("The model is in %s", format_location(destination))
    return destination


def get_recipe(settings: RunSettings) -> Callable[[Any, TaskRunner], Path]:
    """Return the `train` function of the recipe for the class of `settings`."""
    return RECIPES[type(settings)].train


@contextmanager
def lock_output_directory[Settings: RunSettings](
    settings: Settings,
) -> Iterator[tuple[Settings, Path]]:
    """Lock `settings.out` against other runs, and check that it can be written.

    Yields the settings with absolute local paths, which are valid in any process, and the model's
    destination. If that is on S3, the yielded `out` is a staging directory for `upload_output`.
    """
    paths_by_key = settings.get_input_paths_by_key()
    settings = settings.with_input_paths(
        {key: tuple(map(_resolve_input_path, paths)) for key, paths in paths_by_key.items()}
    )
    if is_on_s3 := is_s3_uri(settings.out):
        destination = settings.out
        directory = (
            get_home_directory() / "uploads" / compute_digest(destination) / destination.name
        )
    else:
        destination = directory = _resolve_output_directory(settings.out)
        check_outside_starter(destination)
    settings = settings.model_copy(update={"out": directory})
    busy_message = f"another run is writing to {format_location(destination)}. Use another `out`."
    with lock_path(directory, busy_message), exit_on_sigterm():
        if is_on_s3:
            _check_s3_output(destination, overwrite=settings.overwrite)
        elif isinstance(settings, AddStyleSettings) and settings.is_in_place:
            check_writable(destination)
        else:
            _check_local_output(settings)
        with lock_caches():
            yield settings, destination
        if is_on_s3:
            shutil.rmtree(directory.parent)


def upload_output(directory: Path, destination: Path) -> None:
    """Upload the model in `directory` if `destination` is on S3.

    Call this before ending the MLflow run, which must not finish or move an alias any earlier.
    """
    if is_s3_uri(destination):
        S3Directory(destination).replace_contents(directory)


def format_location(path: Path) -> str:
    """Return `path` as text, restoring the slash that `Path` drops from `s3://`."""
    return str(path).replace("s3:/", "s3://", 1) if is_s3_uri(path) else str(path)


def _resolve_input_path(path: Path) -> Path:
    """Return an absolute local path. A nonexistent `path`, which may be a name, is unchanged."""
    if is_model_uri(path):
        return resolve_model_directory(path)
    return path.absolute() if path.exists() else path


def _resolve_output_directory(directory: Path) -> Path:
    """Return `directory` as an absolute path that outlives a Ray job's working directory."""
    if is_in_job_working_directory() and directory.resolve().is_relative_to(Path.cwd()):
        directory = get_home_directory() / "models" / directory.resolve().relative_to(Path.cwd())
        log.warning(
            "A job's working directory is temporary, so the model is saved in %s", directory
        )
    return directory.expanduser().resolve()


def _check_s3_output(destination: Path, *, overwrite: bool) -> None:
    location = format_location(destination)
    if len(destination.parts) < 3:
        raise ConfigError(f"`out` on S3 must have the form s3://BUCKET/PREFIX, got {location!r}")
    s3_directory = S3Directory(destination)
    s3_directory.check_writable()
    if s3_directory.check_replaceable() and not overwrite:
        raise _build_not_empty_error(location)


def _check_local_output(settings: RunSettings) -> None:
    directory = settings.out
    for path in (*settings.list_input_paths(), Path.cwd(), get_home_directory()):
        if path.resolve().is_relative_to(directory):
            raise OutputError(
                f"a model in {directory} would replace {path}. Set `out` to a separate directory."
            )
    check_replaceable(directory)
    if directory.exists() and any(directory.iterdir()) and not settings.overwrite:
        raise _build_not_empty_error(str(directory))
    check_writable(directory.parent)


def _build_not_empty_error(location: str) -> OutputError:
    return OutputError(f"{location} is not empty. Use another `out`, or `overwrite` to replace it.")
