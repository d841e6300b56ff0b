"""Logging and registering models in MLflow, and loading a logged model as a pyfunc.

Every logged model stores this module's import path as its loader, so the path must not change.
MLflow is optional and, like torch, slow to import, so both are imported inside functions.
"""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from stylecap.errors import ConfigError
from stylecap.io.installation import get_source_url
from stylecap.io.paths import get_home_directory

MODEL_ARTIFACT_PATH = "model"


def log_model(client: Any, run_id: str, directory: Path) -> None:
    """Log the model in `directory`, with MLflow's pyfunc files, to the run `run_id`."""
    from mlflow import pyfunc

    with (
        tempfile.TemporaryDirectory(dir=get_home_directory()) as temporary_directory,
        # MLflow warns that there is no input example, which would be one of the user's images.
        warnings.catch_warnings(action="ignore"),
    ):
        staging_path = str(Path(temporary_directory, MODEL_ARTIFACT_PATH))
        pyfunc.save_model(
            staging_path,
            loader_module=__name__,
            signature=_build_signature(directory),
            pip_requirements=[f"stylecap @ {get_source_url()}"],
        )
        shutil.copytree(directory, staging_path, dirs_exist_ok=True)
        client.log_artifacts(run_id, staging_path, MODEL_ARTIFACT_PATH)


def register_model(client: Any, run_id: str, name_and_alias: str) -> str:
    """Register the model logged to `run_id` as `NAME` or `NAME@ALIAS`; return its version's URI."""
    name, _, alias = name_and_alias.partition("@")
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    source_uri = f"{client.get_run(run_id).info.artifact_uri}/{MODEL_ARTIFACT_PATH}"
    version = client.create_model_version(name, source_uri, run_id).version
    if alias:
        client.set_registered_model_alias(name, alias, version)
    return f"models:/{name}/{version}"


def _build_signature(directory: Path) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import Array

    from stylecap.artifacts.manifest import load_manifest

    if load_manifest(directory).kind == "captioner":
        inputs = [
            ColSpec("binary", "image", required=False),
            ColSpec("string", "text", required=False),
            ColSpec("string", "style", required=False),
        ]
        outputs = [
            ColSpec("string", "caption"),
            ColSpec("double", "confidence"),
            ColSpec(Array(DataType.string), "candidates", required=False),
            ColSpec(Array(DataType.string), "warnings", required=False),
        ]
        # A parameter must have a default of its type, so 0 stands for no value.
        parameters = [
            ParamSpec("candidates", "long", 0),
            ParamSpec("max_words", "long", 0),
            ParamSpec("seed", "long", 0),
            ParamSpec("context", "string", ""),
            ParamSpec("keywords", "string", [], shape=(-1,)),
        ]
        return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(parameters))
    inputs, outputs = [ColSpec("string", "text")], [ColSpec("string", "translation")]
    return ModelSignature(Schema(inputs), Schema(outputs))


class _PyfuncModel:
    """Adapts the captioner or translator `model` to MLflow's DataFrame interface."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def predict(self, frame: Any, params: Any = None) -> Any:
        """Map the column `text` to `translation`, or `image` or `text` and `style` to `caption`.

        `params` holds a captioner's options. Each caption has a `confidence`, `candidates` if they
        are requested, and `warnings` if any caption has one.
        """
        if hasattr(self._model, "translate"):
            return frame.assign(translation=self._model.translate(frame["text"]))[["translation"]]
        has_images = "image" in frame and frame["image"].notna().all()
        if not has_images and ("text" not in frame or ("image" in frame and frame["image"].any())):
            raise ConfigError("give every row an `image`, or every row only a `text` to restyle")
        options = {name: value or None for name, value in (params or {}).items()}
        frame = frame.assign(style=frame.get("style")).fillna({"style": "plain"})
        captions_by_row: dict[int, Any] = {}
        for style, row_indices in frame.groupby("style").indices.items():
            if style == "all":
                raise ConfigError("`style` cannot be 'all', since a row has only one caption")
            rows = frame.iloc[row_indices]
            if has_images:
                results = self._model.caption(map(bytes, rows["image"]), style, **options)
            else:
                results = self._model.restyle(rows["text"].fillna(""), style, **options)
            captions_by_row.update(zip(row_indices, results, strict=True))
        captions = [captions_by_row[index] for index in range(len(frame))]
        columns = {
            "caption": [str(caption) for caption in captions],
            "confidence": [caption.confidence for caption in captions],
        }
        if options.get("candidates"):
            columns["candidates"] = [caption.candidates for caption in captions]
        if any(caption.warnings for caption in captions):
            columns["warnings"] = [caption.warnings for caption in captions]
        return frame.assign(**columns)[list(columns)]


def _load_pyfunc(directory: str) -> _PyfuncModel:
    """Load the logged model in `directory`. MLflow calls this function by name."""
    from stylecap.inference.loading import load_model_for_inference

    return _PyfuncModel(load_model_for_inference(Path(directory)))
