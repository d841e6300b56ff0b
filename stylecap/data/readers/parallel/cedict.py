"""Read the CC-CEDICT Chinese-English dictionary."""

from collections.abc import Iterator
from pathlib import Path

import regex

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.tables import SAMPLE_SIZE
from stylecap.data.readers.text import get_format_suffix, read_head_lines, read_lines

_ENTRY = regex.compile(r"(\S+) (\S+) \[[^\]]*\] /(.*)/\s*")


def is_cedict(path: Path, encoding: str | None) -> bool:
    """Return whether `path`, decoded with `encoding`, is in the CC-CEDICT format."""
    if get_format_suffix(path) == ".parquet":
        return False
    return any(map(_ENTRY.fullmatch, read_head_lines(path, encoding, SAMPLE_SIZE)))


def read_cedict(path: Path, encoding: str | None, skipped: SkipCounts) -> Iterator[tuple[str, str]]:
    """Yield each traditional and simplified headword of `path`, with its `/`-separated glosses."""
    for line in read_lines(path, encoding):
        if entry := _ENTRY.fullmatch(line):
            yield from ((spelling, entry[3]) for spelling in dict.fromkeys(entry.group(1, 2)))
        elif line.strip() and not line.startswith("#"):
            skipped["malformed CC-CEDICT entry"] += 1
