"""The defaults that all commands share when they run on the synthetic dataset."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stylecap.errors import ConfigError
from stylecap.io.paths import get_home_directory

if TYPE_CHECKING:
    from stylecap.config import ModelType, RunSettings

log = logging.getLogger(__name__)

DEFAULT_PRESET = "small"
DEFAULT_STEPS = 200


def log_synthetic_fallback() -> None:
    """Tell the user that the command runs on the synthetic dataset."""
    log.info("No data was given; using the built-in synthetic dataset.")


def get_run_defaults(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a timestamped `out`, and `steps` unless `overrides` has a time budget."""
    output_directory = get_home_directory() / "models" / time.strftime("sample-%Y%m%d-%H%M%S")
    budget = {} if overrides.get("minutes") else {"steps": DEFAULT_STEPS}
    return {"out": output_directory} | budget


def get_preset_name(overrides: Mapping[str, Any]) -> str:
    """Return the preset in `overrides`, or `DEFAULT_PRESET` if it has none."""
    return str(overrides.get("preset") or DEFAULT_PRESET)


def get_model_type(settings_class: type[RunSettings], overrides: Mapping[str, Any]) -> ModelType:
    """Return the model type of the preset of `settings_class` that `overrides` selects."""
    from stylecap.config.presets import load_preset

    try:
        return load_preset(settings_class.PRESET_FILE, get_preset_name(overrides)).model_type
    except ValueError as error:
        raise ConfigError(f"{error}.") from error
