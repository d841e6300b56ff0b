"""Validation of user-supplied settings, with one readable error."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from stylecap.config.base import Config
from stylecap.config.nested import merge_settings
from stylecap.errors import ConfigError

_VALUE_FORMATTER = reprlib.Repr(maxstring=200, maxother=200)


def parse_settings[Settings: Config](
    settings_class: type[Settings], *layers: Mapping[str, Any]
) -> Settings:
    """Build a `settings_class` from `layers` of overrides, in which later layers take precedence.

    Raises `ConfigError`, naming the first invalid key and its value.
    """
    try:
        return settings_class.model_validate(merge_settings(*layers))
    except ValidationError as error:
        details = error.errors()[0]
        message = details["msg"].removeprefix("Value error, ")
        location = [str(part) for part in details["loc"]]
        if location and location[0] in settings_class.get_inline_configs():
            del location[0]
        key = ".".join(location)
        if details["type"] == "missing":
            message = f"`{key}` is required"
        elif details["type"] == "extra_forbidden":
            message = f"unknown setting {key!r}"
        elif key:
            message = (
                f"invalid value {_VALUE_FORMATTER.repr(details['input'])} for `{key}`: {message}"
            )
        raise ConfigError(f"{message}.") from None
