"""Replacement of the parameter names in library messages by the flags of the running command."""

import re
from collections.abc import Callable, Mapping, Sequence

from cyclopts import App

_QUOTED_NAME = re.compile(r"`(\w+)`")
# A name that is not a flag of the running command stands for its equivalent, if that is one.
_EQUIVALENT_NAMES = {
    "columns": "caption_columns",  # one reader option serves both flags
    "caption_columns": "columns",
    "photos": "score_photos",  # the key in a sweep's settings
}


def is_builtin_command(function: Callable[..., object]) -> bool:
    """Return whether `function` is the parser's handler of `--help` or `--version`."""
    return function.__module__.startswith("cyclopts")


def get_flags_by_name(app: App, arguments: Sequence[str] | None) -> dict[str, str]:
    """Return the flags of the command that `arguments` selects, by settings key or parameter."""
    _, (*_, command), _ = app.parse_commands(arguments)
    if command.default_command is None or is_builtin_command(command.default_command):
        return {}
    flags_by_name = {
        name.removeprefix("--").replace("-", "_"): argument.name
        for argument in command.assemble_argument_collection()
        for name in argument.positives
        if name.startswith("--")
    }
    fallbacks = {
        name: flags_by_name[equivalent]
        for name, equivalent in _EQUIVALENT_NAMES.items()
        if equivalent in flags_by_name
    }
    return fallbacks | flags_by_name


def replace_names_with_flags(message: str, flags_by_name: Mapping[str, str]) -> str:
    """Replace each name in backticks that is in `flags_by_name` by its flag. Others are kept."""
    return _QUOTED_NAME.sub(lambda match: flags_by_name.get(match[1], match[0]), message)
