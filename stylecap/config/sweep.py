"""The settings of a sweep: the overrides that all trials share, and the search space."""

import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from stylecap.config.base import Config, Fraction
from stylecap.config.captioner import DlnSettings
from stylecap.config.nested import flatten_settings, merge_settings
from stylecap.config.parsing import parse_settings
from stylecap.config.pivot import PivotSettings
from stylecap.config.translator import NmtSettings
from stylecap.errors import ConfigError

TrialParameters = dict[str, Any]
"""A point in a search space: one value for each of its dotted keys."""
TrialSettings = DlnSettings | PivotSettings | NmtSettings

SETTINGS_CLASSES: dict[str, type[TrialSettings]] = {
    "dln": DlnSettings,
    "pivot": PivotSettings,
    "nmt": NmtSettings,
}
DEFAULT_FINAL_TASK_STEPS = {"base": 300, "decoder": 300, "joint": 500, "translator": 2000}
DEFAULT_TRIAL_COUNT = 12
MAX_TRIALS = 10_000
MAX_STRENGTH = 4
STRENGTHS_PER_RANGE = 5
FIXED_KEYS = "out", "workers", "overwrite", "register", "minutes", "encoding", "text_column"
"""The settings that cannot vary between trials."""


class Range(Config):
    """The numbers from `low` to `high`, sampled uniformly, or log-uniformly if `log`."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not (0 if self.log else -math.inf) < self.low < self.high:
            raise ValueError("`low` must be below `high`, and above 0 on a log scale")
        return self


Domain = list[Any] | Range
"""The values that one key can take in a search space."""


class SweepSettings(Config):
    """The settings of `stylecap sweep`. Each alias is the name of an MLflow parameter."""

    recipe_name: str = Field(alias="kind")
    """`dln`, `pivot` or `nmt`."""
    overrides: dict[str, Any]
    """The settings that all trials share, by key."""
    space: dict[str, Domain]
    """The search space, by dotted key."""
    trial_count: PositiveInt | None = Field(alias="trials")
    """The number of trials that Optuna samples. None runs every point of `space` as a grid."""
    strengths: tuple[float, ...] = 0.5, 0.75, 1.0, 1.4
    """The strengths at which each trial's styles are scored."""
    target_transfer_accuracy: Fraction = Field(0.9, alias="t")
    """The transfer accuracy (T) at which the content scores of styles are compared."""
    prune: bool = True
    """Whether ASHA stops most sampled trials after a quarter of their steps."""
    max_validation_examples: PositiveInt = Field(200, alias="photos")
    """The maximum number of validation images, or sentence pairs, that a trial is scored on."""
    score_captions: Path | None = None
    """For a pivot sweep, target-language reference captions of the validation images."""

    @property
    def base_settings(self) -> TrialSettings:
        """The training settings without any trial's parameters."""
        return self.get_settings()

    @property
    def final_task_name(self) -> str:
        """The name of the recipe's last stage, during which trials can be pruned."""
        return _get_final_task_name(self.base_settings)

    def get_settings(self, *layers: Mapping[str, Any]) -> TrialSettings:
        """Return the training settings with `layers`, such as a trial's parameters, applied."""
        return parse_settings(SETTINGS_CLASSES[self.recipe_name], self.overrides, *layers)

    def get_trial_settings(
        self, parameters: TrialParameters, output_directory: Path
    ) -> TrialSettings:
        """Return the settings with which the trial `parameters` trains into `output_directory`."""
        overrides: dict[str, Any] = {"out": output_directory}
        # The objective selects the strengths, so calibration is not needed.
        if self.final_task_name == "decoder" and self.base_settings.model_type != "vlm":
            overrides["calibration.photos"] = 0
        return self.get_settings(parameters, overrides)

    def list_grid_points(self) -> list[TrialParameters]:
        """Return every combination of the values in `space`, which must contain no range."""
        points = product(*self.space.values())
        return [dict(zip(self.space, values, strict=True)) for values in points]

    @classmethod
    def parse_arguments(
        cls,
        recipe_name: str,
        overrides: Mapping[str, Any],
        space: Mapping[str, Any],
        trial_count: int | None,
        **options: Any,
    ) -> Self:
        """Parse `space`, and validate each of its values against the training settings.

        An empty `space` selects the default one. A space of lists with at most `trial_count` points
        is run as a grid. `options` sets this class's other fields. Raises `ConfigError`.
        """
        settings_class = SETTINGS_CLASSES[recipe_name]
        overrides = merge_settings({"workers": 0}, overrides)
        settings = parse_settings(settings_class, overrides)
        if settings.minutes:
            raise ConfigError("trials must have equal budgets, so use `steps`, not `minutes`.")
        task_name = _get_final_task_name(settings)
        has_fixed_steps = task_name == "decoder" and settings.model_type == "vlm"
        if not (has_fixed_steps or settings.steps or settings.get_task_config(task_name).steps):
            default_steps = {f"{task_name}.steps": DEFAULT_FINAL_TASK_STEPS[task_name]}
            overrides = merge_settings(overrides, default_steps)

        domains = {
            _expand_short_key(key, task_name): _parse_domain(key, spec)
            for key, spec in space.items()
        }
        if strength_domain := domains.pop("strength", None):
            options["strengths"] = _list_strengths(strength_domain)
        domains = {
            key: _validate_domain(settings_class, overrides, key, domain)
            for key, domain in (domains if space else _get_default_space(settings)).items()
        }
        fields: dict[str, Any] = {"kind": recipe_name, "overrides": overrides, "space": domains}
        fields |= {"trials": _resolve_trial_count(domains, trial_count)}
        try:
            sweep = cls.model_validate(fields | options)
        except ValidationError as error:
            details = error.errors()[0]
            raise ConfigError(
                f"invalid value {details['input']!r} for `{details['loc'][0]}`: {details['msg']}."
            ) from error
        sweep._check_limits()
        return sweep

    def _check_limits(self) -> None:
        if (self.trial_count or 0) > MAX_TRIALS:
            raise ConfigError(f"`trials` must be at most {MAX_TRIALS:,}, got {self.trial_count:,}.")
        if not all(0 <= strength <= MAX_STRENGTH for strength in self.strengths):
            raise ConfigError(
                f"each strength in `space` must be from 0 to {MAX_STRENGTH}, got {self.strengths}."
            )


def _get_final_task_name(settings: TrialSettings) -> str:
    if isinstance(settings, NmtSettings):
        return "translator"
    if settings.model_type == "vlm" and not settings.data.styles:
        return "base"
    return "joint" if settings.model_type == "pivot_pipeline" else "decoder"


def _expand_short_key(key: str, final_task_name: str) -> str:
    """Map `learning_rate`, `beam` and `lambda` to the keys that they mean in the last stage."""
    full_keys = {"beam": "search.beam", "learning_rate": f"{final_task_name}.learning_rate"}
    if final_task_name == "joint":
        full_keys |= {"lambda": "joint.lambda", "beam": "nmt_search.beam"}
    return full_keys.get(key, key)


def _get_default_space(settings: TrialSettings) -> dict[str, Domain]:
    task_name = _get_final_task_name(settings)
    if task_name == "joint":
        return {"joint.lambda": [0, 0.1, 0.3, 1, 3, 10]}
    learning_rate = settings.get_task_config(task_name).learning_rate
    learning_rates = Range(low=learning_rate / 4, high=learning_rate * 4, log=True)
    space: dict[str, Domain] = {f"{task_name}.learning_rate": learning_rates}
    if isinstance(settings, NmtSettings):
        return space | {"translator.label_smoothing": Range(low=0.0, high=0.2)}
    if task_name == "base":
        return space
    if settings.model_type == "vlm":
        return {"lambda": [0, 0.2, 0.5]}
    if settings.data.styles:
        space = {
            "lambda": Range(low=0.05, high=0.9),
            "decoder.style_rate": Range(low=0.5, high=16.0, log=True),
        }
    if settings.is_key_used("concepts.drop", settings.model_type):
        space["concepts.drop"] = Range(low=0.0, high=0.3)
    return space


def _parse_domain(key: str, spec: object) -> Domain:
    """Parse `0.1,0.5`, `0.1:0.9` or `1e-4:1e-2:log`; or, from YAML, a list or a mapping."""
    try:
        if isinstance(spec, Mapping):
            return Range.model_validate(spec)
        if isinstance(spec, str) and ":" in (text := spec.replace("..", ":")):
            low, high, *scale = text.split(":")
            is_log = {(): False, ("log",): True}[tuple(scale)]
            return Range.model_validate({"low": low, "high": high, "log": is_log})
    except (ValueError, KeyError) as error:
        raise ConfigError(
            f"invalid range {spec!r} for {key!r} in `space`. "
            "Use LOW:HIGH, or LOW:HIGH:log with LOW above 0."
        ) from error
    if spec == []:
        raise ConfigError(f"{key!r} in `space` is an empty list. Give at least one value.")
    return spec if isinstance(spec, list) else [value.strip() for value in str(spec).split(",")]


def _list_strengths(domain: Domain) -> list[Any]:
    """Return the values of a list, or evenly spaced values of a range."""
    if isinstance(domain, list):
        return domain
    step = (domain.high - domain.low) / (STRENGTHS_PER_RANGE - 1)
    return [round(domain.low + index * step, 3) for index in range(STRENGTHS_PER_RANGE)]


def _validate_domain(
    settings_class: type[TrialSettings], overrides: Mapping[str, Any], key: str, domain: Domain
) -> Domain:
    """Return `domain` with its values converted to the type of `key`, and without duplicates."""
    if key in FIXED_KEYS:
        raise ConfigError(f"`{key}` must be the same for every trial. Remove it from `space`.")

    def validate_value(value: object) -> Any:
        settings = parse_settings(settings_class, overrides, {key: value})
        values_by_key = flatten_settings(settings.to_dict())
        if key not in values_by_key:
            raise ConfigError(f"{key!r} is not a setting of this model. Remove it from `space`.")
        return values_by_key[key]

    if isinstance(domain, Range):
        low, high = validate_value(domain.low), validate_value(domain.high)
        return Range(low=low, high=high, log=domain.log)
    values = [validate_value(value) for value in domain]
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _resolve_trial_count(space: Mapping[str, Domain], requested_count: int | None) -> int | None:
    """Return the number of trials to sample, or None if `space` is small enough for a grid."""
    sizes = (len(domain) if isinstance(domain, list) else math.inf for domain in space.values())
    if math.prod(sizes) <= (requested_count or MAX_TRIALS):
        return None
    return requested_count or DEFAULT_TRIAL_COUNT
