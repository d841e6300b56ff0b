"""Typed configs, composed into one settings class for each kind of run.

A field's alias is its key: the name used by `--set`, YAML files and keyword arguments.
"""

from stylecap.config.base import Config, Language, ModelType, Precision
from stylecap.config.captioner import DlnSettings
from stylecap.config.generation import GenerationConfig
from stylecap.config.nested import flatten_settings, merge_settings
from stylecap.config.parsing import parse_settings
from stylecap.config.pivot import PivotSettings
from stylecap.config.run import RunSettings
from stylecap.config.style import AddStyleSettings
from stylecap.config.training import TrainingConfig
from stylecap.config.translator import NmtSettings

CaptionerSettings = DlnSettings | PivotSettings | AddStyleSettings
"""The settings of any run that has the `data` and `captioner` configs."""

__all__ = [
    "AddStyleSettings",
    "CaptionerSettings",
    "Config",
    "DlnSettings",
    "GenerationConfig",
    "Language",
    "ModelType",
    "NmtSettings",
    "PivotSettings",
    "Precision",
    "RunSettings",
    "TrainingConfig",
    "flatten_settings",
    "merge_settings",
    "parse_settings",
]
