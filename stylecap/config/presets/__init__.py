"""Named sets of default settings, stored in the YAML files of this directory.

A file has `presets`, and optionally `defaults` that all its presets share and `overrides` that the
settings classes apply conditionally. A preset may `extend` another, named as `FILE.PRESET`. Any key
that a preset does not set has the default of its config class.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from stylecap.config.base import ModelType
from stylecap.config.nested import merge_settings


class Preset(NamedTuple):
    """A model type, and the default settings to train it with."""

    model_type: ModelType
    settings: Mapping[str, Any]


def list_preset_names(file_name: str) -> list[str]:
    """Return the names of the presets in the YAML file `file_name`."""
    return list(_load_file(file_name)["presets"])


@cache
def load_preset(file_name: str, preset_name: str) -> Preset:
    """Return the preset `preset_name` of `file_name`, or raise `ValueError` if there is none."""
    if preset_name not in (names := list_preset_names(file_name)):
        raise ValueError(f"`preset` must be one of {', '.join(names)}, got {preset_name!r}")
    document = _load_file(file_name)
    entry = document["presets"][preset_name]
    if "extends" in entry:
        parent_file, parent_name = entry["extends"].split(".")
        model_type, inherited = load_preset(parent_file, parent_name)
    else:
        model_type, inherited = entry["model_type"], {}
    # A parent in the same file has applied the file's defaults already, and may override them.
    is_sibling = entry.get("extends", "").startswith(f"{file_name}.")
    defaults = {} if is_sibling else document.get("defaults", {})
    settings = merge_settings(inherited, defaults, entry.get("settings", {}))
    return Preset(entry.get("model_type", model_type), settings)


def load_overrides(file_name: str, name: str) -> Mapping[str, Any]:
    """Return the conditional overrides called `name` in the YAML file `file_name`."""
    return _load_file(file_name)["overrides"][name]


@cache
def _load_file(file_name: str) -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name(f"{file_name}.yaml").read_bytes())
