"""Resolving a model reference (a path, `s3://`, `models:/` or `runs:/`) to a local directory."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stylecap.errors import ConfigError
from stylecap.io.starter import STARTER_DIRECTORY, STARTER_NAME


class DownloadedModel(NamedTuple):
    """A remote model's local copy."""

    directory: Path
    uri: str
    """The model's URI, with any alias resolved to a version."""


def is_model_uri(model: str | Path | None) -> bool:
    """Return whether `model` refers to MLflow or S3 rather than to a local directory."""
    return str(model).startswith(("models:/", "runs:/")) or is_s3_uri(model)


def is_s3_uri(path: str | Path | None) -> bool:
    """Return whether `path` is on S3, even if `Path` has collapsed its double slash."""
    return str(path).startswith("s3:/")


def download_model(uri: str) -> DownloadedModel:
    """Download the model at `uri` into the cache, unless that version is there already."""
    # pyarrow and MLflow are slow to import, and a local model needs neither.
    if is_s3_uri(uri):
        from stylecap.io.s3 import download_s3_model

        return DownloadedModel(*download_s3_model(uri))
    from stylecap.artifacts.mlflow_store import download_mlflow_model

    return DownloadedModel(*download_mlflow_model(uri))


def resolve_model_directory(model: str | Path | None) -> Path:
    """Return the local directory of `model`: a directory, a URI, `starter`, or None.

    None is the starter. A directory that is named `starter` takes precedence over the name.
    """
    if str(model) == STARTER_NAME and not Path(STARTER_NAME).exists():
        return STARTER_DIRECTORY
    if is_model_uri(model):
        return download_model(str(model)).directory
    return Path(model).expanduser() if model else STARTER_DIRECTORY


def parse_named_models(models: Sequence[str]) -> dict[str, str]:
    """Map a name to each of `models`, which are written `MODEL` or `NAME=MODEL`.

    The default name is the directory's, or the registered model's. With no models, the result is
    the starter, whose reference is empty.
    """
    references: dict[str, str] = {}
    for model in models or ["starter="]:
        name, equals, reference = model.partition("=")
        if not equals or Path(model).exists():
            is_mlflow_uri = is_model_uri(model) and not is_s3_uri(model)
            name = re.split("[/@]", model)[1] if is_mlflow_uri else Path(model).resolve().name
            reference = model
        if name in references:
            raise ConfigError(f"two models are named {name!r}. Give `model` as NAME={reference}.")
        references[name] = reference
    return references
