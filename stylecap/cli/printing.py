"""Terminal output: table layout, log formatting, and escaping of control characters."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO, override

from stylecap.cli.flag_names import replace_names_with_flags

# C0 and C1 controls except tab and newline, Unicode line separators, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace the control characters in `text` by JSON escapes, so JSON keeps its value."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def format_cell(value: object) -> str:
    """Return `value` as one line of text without control characters."""
    return escape_control_characters(str(value)).replace("\n", r"\n").replace("\t", r"\t")


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as a table with left-aligned columns."""
    rows = [[*map(format_cell, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class EscapingStream:
    """A proxy for a text stream that escapes the control characters written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        """Write `text` with its control characters escaped."""
        self._stream.write(escape_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def format_message(message: str, flags_by_name: Mapping[str, str]) -> str:
    """Return an error or log `message` with flags for names, and control characters escaped."""
    return escape_control_characters(replace_names_with_flags(message, flags_by_name))


class TerminalFormatter(logging.Formatter):
    """A log formatter that applies `format_message` to each record."""

    def __init__(self, flags_by_name: Mapping[str, str]) -> None:
        super().__init__()
        self._flags_by_name = flags_by_name

    @override
    def format(self, record: logging.LogRecord) -> str:
        """Return the message of `record` as the terminal shows it."""
        return format_message(super().format(record), self._flags_by_name)
