"""The options that every reader accepts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Explicit choices that override a reader's detection."""

    encoding: str | None = None
    """A Python codec name, such as `cp1250`. `None` detects the encoding."""
    text_column: str | None = None
    """The name or 1-based index of the column that holds the text."""
    columns: str | None = None
    """Comma-separated names or 1-based indices: source and target, or image and captions."""
