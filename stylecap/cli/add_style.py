"""`stylecap add-style`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import stylecap
from stylecap.cli.flags import DATA_GROUP, Paths, RunFlags, collect_overrides
from stylecap.cli.synthetic_defaults import get_run_defaults, log_synthetic_fallback
from stylecap.cli.train_dln import apply_synthetic_defaults

_IN_DATA_GROUP = Parameter(group=DATA_GROUP)


def add_style(
    model: str | None = None,
    /,
    *,
    styles: Annotated[Paths, _IN_DATA_GROUP] = None,
    description: Annotated[str | None, _IN_DATA_GROUP] = None,
    replace: Annotated[bool | None, _IN_DATA_GROUP] = None,
    images: Annotated[list[Path] | None, _IN_DATA_GROUP] = None,
    captions: Annotated[list[Path] | None, _IN_DATA_GROUP] = None,
    run_flags: RunFlags | None = None,
) -> None:
    """Add styles to a trained captioner, from text alone.

    Changes the model in place unless --out is given, shows sample captions, and prints the
    directory. Without MODEL and --styles, runs on the built-in synthetic dataset.

    Args:
        model: A model directory, or an MLflow or S3 URI. Defaults to your copy of the starter
            model, in STYLECAP_HOME.
        styles: For each style, a text corpus as a file or a directory, or a .safetensors style file
            that was trained for the same model. A style file of stylecap 0.1.0 is migrated.
        description: For a fluent model, a few words that describe the one new style, such as
            "a cheerful bakery's posts". The style file stores them.
        replace: Replace existing styles that have the same names.
        images: For a model of the preset paper, the directory of training images.
        captions: For a model of the preset paper, the images' plain captions.
    """
    overrides = collect_overrides(
        run_flags,
        styles=styles,
        description=description,
        replace=replace,
        images=images,
        captions=captions,
    )
    if not model and not overrides.get("styles"):
        log_synthetic_fallback()
        print(_add_synthetic_style(overrides))
    else:
        print(stylecap.add_style(model, **overrides))


def _add_synthetic_style(overrides: dict[str, Any]) -> Path:
    """Train a captioner with the synthetic dataset's first style, then add its second."""
    from stylecap.config import DlnSettings, parse_settings

    base_overrides = apply_synthetic_defaults({"workers": overrides.get("workers", 0)})
    first_corpus, second_corpus = base_overrides["styles"]
    base_overrides |= {"styles": [first_corpus], "out": Path(f"{base_overrides['out']}-base")}
    base_directory = stylecap.train(parse_settings(DlnSettings, base_overrides))
    defaults = {"styles": [second_corpus], "out": get_run_defaults(overrides)["out"]}
    return stylecap.add_style(base_directory, **(defaults | overrides))
