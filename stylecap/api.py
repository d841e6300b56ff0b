"""The public Python API. Each function is also available as `stylecap.NAME`.

An error that the caller can fix is raised as a subclass of `stylecap.UserError`.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylecap.artifacts.resolver import is_model_uri, resolve_model_directory
from stylecap.errors import ConfigError, OutputError
from stylecap.io.paths import get_home_directory
from stylecap.io.starter import check_outside_starter, is_starter

# Each function imports its own implementation, so that `import stylecap` does not load torch.
if TYPE_CHECKING:
    from stylecap.config import Precision, RunSettings
    from stylecap.inference.captioner import Captioner
    from stylecap.inference.translator import Translator


def load(
    model: str | Path | None = None, *, precision: Precision = "auto"
) -> Captioner | Translator:
    """Load a trained model, and return a `Captioner` or a `Translator`, whichever it is.

    `model` is a local directory, an MLflow URI (`models:/NAME@ALIAS`, `models:/NAME/VERSION` or
    `runs:/...`), an `s3://` URI, or `starter`, the packaged model, which is the default. A
    remote model, and any pretrained network that a model uses, is
    downloaded once and cached.

    `precision` is `fp32`, `bf16`, or `auto`, which is bf16 where the hardware supports it. The
    model runs on a GPU if there is one.

    Raises `ArtifactError` if the model is missing, corrupt or cannot be downloaded.

        captioner = stylecap.load("runs/captioner")
        captioner.caption(["dog.jpg", "beach.png"], style="fairy_tales")
    """
    from stylecap.inference.loading import load_model_for_inference

    return load_model_for_inference(resolve_model_directory(model), precision)


def train(settings: RunSettings) -> Path:
    """Train a model, write it to `settings.out`, and return its directory.

    The class of `settings`, from `stylecap.settings`, selects what is trained: `DlnSettings` for a
    captioner with styles, `NmtSettings` for a translator, and `PivotSettings` for a captioner in a
    new language. Training runs on `workers` Ray Train workers, or in this process if `workers=0`,
    and is recorded in MLflow. After an interruption, a call with the same settings resumes from the
    last checkpoint.

    Raises `DataError` if an input cannot be used, `OutputError` if `out` cannot be written or
    replaced, `ClusterError` if Ray cannot provide the workers, and `TrainingError` if training
    diverges.

        from stylecap.settings import NmtSettings

        stylecap.train(NmtSettings(pairs="pairs.tsv", languages="de-en", out="runs/de-en"))
    """
    from stylecap.distributed.driver import run_training

    return run_training(settings)


def evaluate(**options: Any) -> dict[str, Any]:
    """Score captions or a translator against references, and return the scores.

    `options` are the fields of `stylecap.config.evaluation.EvaluationConfig`, which are named as
    the flags of `stylecap evaluate`. They select one of three modes:

    - `captions` and `images` score the captioner `model`, by default the starter model.
    - `captions` and `results` score a file of generated captions.
    - `model`, `source` and `target` score a translator.

    For captions, the result maps each style to its scores by metric name. For a translator, it maps
    each metric name to its value. It is what `stylecap evaluate --json` prints. `java=False` skips
    METEOR and SPICE, which are slow. `per_photo` and `report` name further files to write.

    Raises `ConfigError` if an option is unknown or invalid, and `DataError` if an input cannot be
    used.

        scores = stylecap.evaluate(model="runs/captioner", images="images", captions="dev.txt")
        scores["plain"]["cider"]
    """
    from stylecap.config import parse_settings
    from stylecap.config.evaluation import EvaluationConfig
    from stylecap.evaluation.runner import run_evaluation

    return run_evaluation(parse_settings(EvaluationConfig, options))


def add_style(model: str | Path | None = None, **settings: Any) -> Path:
    """Add styles to the captioner `model`, and return the directory of the resulting model.

    `model` is given as for `load`. `settings` are those of `stylecap.config.AddStyleSettings`, by
    key. `styles` is required. It lists, for each new style, a text corpus (a file or a directory,
    whose name becomes the style's), or a `.safetensors` style file trained for the same model.
    A style file of stylecap 0.1.0 for another model is migrated. For a `fluent` model,
    `description` describes one new style in a few words.
    `replace=True` replaces existing styles that have the same names. Training runs in this process
    unless `workers` is positive.

    With `out`, the result is a copy in that directory; a `model` URI requires it. Without `out`,
    `model` is changed in place, except that the starter model's styles are added to a copy in
    `$STYLECAP_HOME/models`.

    Raises `ConfigError` if a setting is unknown or invalid, and otherwise what `train` raises.

        stylecap.add_style("runs/captioner", styles=["my_blog"])
    """
    from stylecap.recipes.style import build_settings

    has_output_directory = "out" in settings
    if is_model_uri(model) and not has_output_directory:
        raise ConfigError(f"{model} cannot be changed in place. Give an output directory as `out`.")
    directory = resolve_model_directory(model)
    if is_starter(directory) and not has_output_directory:
        # `models/starter` may be a user's copy of the starter of stylecap 0.1.0.
        starter_copy = get_home_directory() / "models" / "starter-fluent"
        settings["out"] = starter_copy
        if starter_copy.exists():
            directory = starter_copy
    return train(build_settings(directory, settings))


def remove_style(model: str | Path, name: str) -> None:
    """Delete the style `name` from the captioner in the local directory `model`.

    Only that style's file is deleted, so the captions in other styles do not change.

    Raises `ConfigError` if `model` is a URI or has no style `name`, `ArtifactError` if it is not a
    captioner, and `OutputError` if it is the starter model or the file cannot be deleted.

        stylecap.remove_style("runs/captioner", "my_blog")
    """
    from stylecap.artifacts.manifest import load_manifest
    from stylecap.artifacts.serialization import STYLES_DIRECTORY, list_style_files

    if is_model_uri(model):
        raise ConfigError(f"{model} cannot be changed in place. Copy it to a directory first.")
    directory = resolve_model_directory(model)
    check_outside_starter(directory / STYLES_DIRECTORY)
    load_manifest(directory, "captioner")
    style_files = list_style_files(directory)
    if name not in style_files:
        available_names = ", ".join(style_files) or "none"
        raise ConfigError(f"{model} has no style {name!r}. Its styles are: {available_names}.")
    try:
        style_files[name].unlink()
    except OSError as error:
        raise OutputError(f"cannot delete {style_files[name]}: {error.strerror}.") from error
