"""`stylecap train dln`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

import stylecap
from stylecap.cli.flags import DATA_GROUP, Paths, RunFlags, collect_overrides
from stylecap.cli.synthetic_defaults import get_model_type, get_run_defaults, log_synthetic_fallback

DATA_KEYS = "images", "captions", "styles", "init_from"


@Parameter(name="*", group=DATA_GROUP)
@dataclass(frozen=True)
class DlnFlags:
    """The data and the preset of a captioner.

    Args:
        images: The directory of training images. Give one for all --captions, or one for each.
        captions: The images' plain captions, as a file or a directory. Repeatable.
        styles: One text corpus for each style, as a file or a directory, whose name is the style's.
        language: The ISO 639 code of the captions and corpora. Defaults to en.
        preset: The architecture and its default hyperparameters. fluent, the default for English,
            adapts a pretrained vision-language model. small, the default for other languages,
            trains an LSTM from scratch. short-run is a narrower small, for budgets under 3
            minutes. paper is the model of the Domain Layer Norm (DLN) paper. keyword-lm is
            small with a pretrained decoder.
        base_model: The vision-language model of fluent, as a Hugging Face Hub name or a directory.
        style_model: The causal language model that writes styles, as a Hub name or a directory.
        description: For fluent, a few words that describe the one style in --styles.
        init_from: A fluent model to fine-tune: a directory, an MLflow or S3 URI, or starter.
        split: Train on a subset of the images: a split's name, or a file that lists image names.
        caption_columns: The image column and the caption column, by name or number, such as 1,3.
        valid_images: The directory of validation images.
        valid_captions: The validation captions. By default, 5% of the images are held out.
    """

    images: list[Path] | None = None
    captions: list[Path] | None = None
    styles: Paths = None
    language: str | None = None
    preset: Literal["fluent", "small", "short-run", "paper", "keyword-lm"] | None = None
    base_model: str | None = None
    style_model: str | None = None
    description: str | None = None
    init_from: str | None = None
    split: Path | None = None
    caption_columns: str | None = None
    valid_images: Path | None = None
    valid_captions: Path | None = None


def train_dln(*, flags: DlnFlags | None = None, run_flags: RunFlags | None = None) -> None:
    """Train a captioner on images with plain captions, and on a text corpus for each style.

    Prints the model directory. Without data, trains the preset small on the built-in synthetic
    dataset. After a crash or Ctrl-C, the same command resumes from the last checkpoint.
    """
    from stylecap.config import DlnSettings, parse_settings

    print(stylecap.train(parse_settings(DlnSettings, build_overrides(flags, run_flags))))


def build_overrides(flags: DlnFlags | None, run_flags: RunFlags | None) -> dict[str, Any]:
    """Return the user's settings, with the synthetic dataset's defaults if they name no data."""
    values = asdict(flags or DlnFlags())
    values["decoder.language_model"] = values.pop("style_model")
    overrides = collect_overrides(run_flags, **values)
    if any(overrides.get(key) for key in DATA_KEYS):
        return overrides
    log_synthetic_fallback()
    return apply_synthetic_defaults(overrides)


def apply_synthetic_defaults(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `overrides` over the synthetic dataset's files and hyperparameters."""
    from stylecap.config import DlnSettings, merge_settings
    from stylecap.data.synthetic import CAPTIONER_OVERRIDES, load_synthetic_dataset

    hyperparameters_by_model_type = {"keyword_lstm": CAPTIONER_OVERRIDES}
    if overrides.get("base_model") or overrides.get("decoder", {}).get("language_model"):
        overrides = {"preset": "fluent"} | overrides
    return merge_settings(
        load_synthetic_dataset().get_input_settings(overrides.get("language", "en")),
        hyperparameters_by_model_type.get(get_model_type(DlnSettings, overrides), {}),
        get_run_defaults(overrides),
        overrides,
    )
