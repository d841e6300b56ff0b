"""The settings that every training run has, and the resolution of presets and keys."""

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from stylecap.config.base import Config, FieldRole, ModelType, Precision
from stylecap.config.nested import flatten_settings, merge_settings
from stylecap.config.presets import Preset, load_preset
from stylecap.config.training import TrainingConfig
from stylecap.errors import find_closest_match

REGISTERED_NAME_PATTERN = r"^\w[\w .-]*(@[\w-]+)?$"


class RunSettings(Config):
    """Where a run writes, its budget and its workers. Subclasses add the configs of a recipe."""

    PRESET_FILE: ClassVar[str]
    """The name of the YAML file in `config/presets/` that holds this class's presets."""
    UNUSED_KEYS: ClassVar[Mapping[ModelType, Collection[str]]]
    """For each model type, the keys and sections that it does not use, which are rejected."""

    preset: str
    """The named set of defaults, which also determines the model type."""
    out: Path
    """The output directory, local or `s3://BUCKET/PREFIX`."""
    overwrite: bool = False
    """Replace the stylecap model that `out` holds."""
    register_as: str | None = Field(None, alias="register", pattern=REGISTERED_NAME_PATTERN)
    """`NAME` or `NAME@ALIAS` under which to add the model to the MLflow registry."""
    seed: NonNegativeInt = 0
    """The seed of weight initialization, sampling, noise and dropout."""
    minutes: PositiveFloat | None = None
    """The time budget for training and calibration, and with `fluent` for encoding images."""
    steps: PositiveInt | None = None
    """The number of optimizer steps in each stage."""
    workers: NonNegativeInt = 1
    """The number of Ray Train workers, or `MIN:MAX`; 0 trains in this process, without Ray."""
    min_workers: PositiveInt | None = Field(None, alias="fewest_workers")
    """The minimum number of workers in elastic training. `workers=MIN:MAX` also sets it."""
    zero_stage: Annotated[int, Field(ge=0, le=3)] = Field(0, alias="zero")
    """The DeepSpeed ZeRO stage."""
    precision: Precision = "auto"
    """`bf16`, `fp32`, or `auto`, which is bf16 where the hardware supports it."""
    checkpoint_uri: str | None = Field(None, alias="checkpoints", pattern="^s3://.")
    """An S3 prefix that receives a copy of each stage's latest checkpoint."""
    checkpoint_seconds: NonNegativeFloat = 60.0
    """The interval between checkpoints, in seconds."""
    encoding: str | None = None
    """The character encoding of the input text files, such as `cp1250`. The default detects it."""
    text_column: str | None = None
    """The column that holds the text in a table of captions or style text, by name or number."""

    @property
    def model_type(self) -> ModelType:
        """The type of the model that this run trains."""
        return load_preset(self.PRESET_FILE, self.preset).model_type

    @property
    def required_workers(self) -> int:
        """The number of workers without which the run cannot proceed."""
        return self.min_workers or self.workers

    def get_budget_seconds(self, fraction: float = 1) -> float | None:
        """Return `fraction` of `minutes` in seconds, or None if there is no time budget."""
        return self.minutes and 60 * self.minutes * fraction

    def get_task_config(self, task_name: str) -> TrainingConfig:
        """Return the config of the stage `task_name`, which is also its section's key."""
        for config in (self, *(getattr(self, name) for name in self.get_inline_configs())):
            for name, field in type(config).model_fields.items():
                if (field.alias or name) == task_name:
                    return getattr(config, name)
        raise KeyError(task_name)

    def to_dict(self, exclude: Collection[str] = ()) -> dict[str, Any]:
        """Return the settings that the model uses, by key, as nested JSON-compatible values.

        `exclude` lists further keys or sections to omit.
        """
        values = self.model_dump(mode="json")
        for name in self.get_inline_configs():
            values |= values.pop(name)
        omitted = [*self.UNUSED_KEYS[self.model_type], *exclude]
        flat = flatten_settings(values)
        return merge_settings({key: flat[key] for key in flat if not _is_listed(key, omitted)})

    def to_portable_dict(self) -> dict[str, Any]:
        """Return `to_dict()` without any path or URI, for storing in a model."""
        return self.to_dict(exclude=["out", "checkpoints", *self._list_input_keys()])

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a validated copy in which `overrides`, given by key, replace the values."""
        return self.model_validate(merge_settings(self.to_dict(), overrides))

    def get_input_paths_by_key(self) -> dict[str, tuple[Path, ...]]:
        """Return the files and directories that the run reads, for each key that names any."""
        values = self.to_dict()
        paths = {key: values[key] for key in self._list_input_keys() if values.get(key)}
        return {
            key: tuple(map(Path, value)) if isinstance(value, list) else (Path(value),)
            for key, value in paths.items()
        }

    def with_input_paths(self, paths_by_key: Mapping[str, tuple[Path, ...]]) -> Self:
        """Return a copy with other paths, given as `get_input_paths_by_key` returns them."""
        values = self.to_dict()
        return self.with_overrides(
            {
                key: paths if isinstance(values[key], list) else paths[0]
                for key, paths in paths_by_key.items()
            }
        )

    def list_input_paths(self) -> list[Path]:
        """Return all the files and directories that the run reads."""
        return [path for paths in self.get_input_paths_by_key().values() for path in paths]

    @classmethod
    def is_key_used(cls, key: str, model_type: ModelType) -> bool:
        """Return whether a model of `model_type` uses the setting `key`."""
        return not _is_listed(key, cls.UNUSED_KEYS[model_type])

    @classmethod
    @abstractmethod
    def _select_default_preset(cls, overrides: Mapping[str, Any]) -> str:
        """Return the name of the preset to use if `overrides` names none."""

    @classmethod
    def _get_defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the defaults under `overrides`. Subclasses add those that depend on the input."""
        return preset.settings

    @classmethod
    def _list_input_keys(cls) -> list[str]:
        keys = cls.iterate_keys()
        return sorted(key for key, field in keys if FieldRole.INPUT_PATH in field.metadata)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides = merge_settings(overrides)
        if "lambda_" in overrides:  # `lambda` cannot be a Python keyword argument
            overrides["lambda"] = overrides.pop("lambda_")
        min_workers, colon, max_workers = str(overrides.get("workers")).partition(":")
        if colon:
            overrides |= {"fewest_workers": min_workers, "workers": max_workers}
        overrides["preset"] = str(overrides.get("preset") or cls._select_default_preset(overrides))
        preset = load_preset(cls.PRESET_FILE, overrides["preset"])
        cls._check_keys(overrides, preset.model_type)
        values = merge_settings(cls._get_defaults(preset, overrides), overrides)
        inline_values = {}
        for name, config_class in cls.get_inline_configs().items():
            keys = {key.partition(".")[0] for key, _ in config_class.iterate_keys()}
            inline_values[name] = {key: values.pop(key) for key in keys & values.keys()}
        return values | inline_values

    @classmethod
    def _check_keys(cls, overrides: Mapping[str, Any], model_type: ModelType) -> None:
        known_keys = dict(cls.iterate_keys())
        for key, value in flatten_settings(overrides).items():
            if key not in known_keys:
                closest_key = find_closest_match(key, known_keys)
                raise ValueError(f"unknown setting {key!r}; the closest is {closest_key!r}")
            if value not in (None, "", [], ()) and not cls.is_key_used(key, model_type):
                raise ValueError(
                    f"`{key}` is not used by the preset {overrides['preset']!r} "
                    f"(model type {model_type}); remove it"
                )

    @field_validator("register_as")
    @classmethod
    def _reject_reserved_alias(cls, name: str | None) -> str | None:
        if name and (match := re.search(r"@(latest|v\d+)$", name, re.IGNORECASE)):
            raise ValueError(
                f"MLflow reserves the alias {match[1]!r} ('latest', and 'v' followed by digits). "
                "Use another alias, such as @champion, or none"
            )
        return name

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            if encoding is not None:
                "a".encode(encoding)
        except LookupError:
            raise ValueError("unknown encoding. Use a name such as utf-8 or cp1250") from None
        return encoding

    @model_validator(mode="after")
    def _check_budget_and_workers(self) -> Self:
        workers = f"{self.required_workers}:{self.workers}"
        if self.required_workers > self.workers:
            raise ValueError(f"a range of `workers` must be MIN:MAX, got {workers}")
        if self.zero_stage and self.required_workers < self.workers:
            raise ValueError(
                f"elastic training (workers={workers}) requires zero=0, got zero={self.zero_stage}"
            )
        if self.minutes and self.steps:
            raise ValueError("`minutes` and `steps` are mutually exclusive")
        return self


def _is_listed(key: str, keys_or_sections: Collection[str]) -> bool:
    return key in keys_or_sections or key.partition(".")[0] in keys_or_sections
