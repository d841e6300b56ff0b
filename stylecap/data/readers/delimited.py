"""Parse CSV and TSV, and locate the delimiter and the header."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stylecap.data.readers.text import MAX_LINE_LENGTH

DELIMITERS = "\t;|,"  # in order of precedence: prose is most likely to contain the last
MAX_TITLE_ROWS = 10

_QUOTED_TSV_FIELD = re.compile(r'(?<![^\t\n])"(?:(?:[^"\t]|"")*+|(?:[^"\n]|"")*+)"(?![^\t\n])')


class Layout(NamedTuple):
    """How the start of a file parses with one delimiter. A greater tuple is a better fit."""

    known_name_count: int
    """The number of recognized column names in the header; 0 if there is no header."""
    regular_row_count: int
    """The number of rows with `column_count` fields, if that is more than one."""
    precedence: int
    delimiter: str
    title_row_count: int
    column_count: int


def detect_layout(lines: Sequence[str], is_column_name: Callable[[str], bool]) -> Layout:
    """Return the best layout for `lines`, preferring a header that `is_column_name` recognizes."""
    return max(_fit_layout(lines, delimiter, is_column_name) for delimiter in DELIMITERS)


def _fit_layout(
    lines: Sequence[str], delimiter: str, is_column_name: Callable[[str], bool]
) -> Layout:
    rows = list(parse_rows(lines, delimiter))
    length_counts = Counter(map(len, rows))
    column_count = max(length_counts, key=lambda length: (length_counts[length], length), default=0)
    first_rows = rows[: MAX_TITLE_ROWS + 1]
    is_full = [
        len(row) >= column_count and sum(map(bool, row)) >= min(2, column_count)
        for row in first_rows
    ]
    start = is_full.index(True) if any(is_full) else 0
    name_counts = [
        sum(is_column_name(field.strip().casefold()) for field in row) for row in first_rows
    ]
    # One recognized name below the first full row is data, such as the word "source" in a corpus.
    name_counts = [
        count if index <= start or count > 1 else 0 for index, count in enumerate(name_counts)
    ]
    if known_name_count := max(name_counts, default=0):
        start = max(index for index, count in enumerate(name_counts) if count == known_name_count)
        start = rows.index(rows[start])  # concatenated files repeat their header
        column_count = len(rows[start])
    regular_row_count = length_counts[column_count] if column_count > 1 else 0
    if column_count == 1 and delimiter != "," and known_name_count:
        regular_row_count = -1  # a single column is quoted as CSV
    precedence = -DELIMITERS.index(delimiter)
    return Layout(known_name_count, regular_row_count, precedence, delimiter, start, column_count)


def is_unquoted_tsv(lines: Iterable[str]) -> bool:
    """Return whether most fields of `lines` that have quotation marks are not quoted as in CSV.

    A CSV writer quotes every such field, so in this file `"Stop."` is text with its marks.
    """
    text = "\n".join(line for line in lines if '"' in line)
    remainder, quoted_count = _QUOTED_TSV_FIELD.subn("", text)
    return sum('"' in field for field in re.split("[\t\n]", remainder)) > quoted_count


def parse_rows(
    lines: Iterable[str], delimiter: str, is_quoted: bool = True, is_padded: bool = False
) -> Iterator[list[str]]:
    """Yield the non-empty rows of `lines`, which have no terminators, split at `delimiter`.

    Many corpora are written without quoting, so a quotation mark that is invalid as CSV is text.
    With `is_quoted=False`, every quotation mark is. With `is_padded`, a space may precede one.
    """
    csv.field_size_limit(MAX_LINE_LENGTH)
    remaining_lines = iter(lines)
    replayed_lines: deque[str] = deque()
    record_lines: list[str] = []

    def feed_lines() -> Iterator[str]:
        while True:
            line = replayed_lines.popleft() if replayed_lines else next(remaining_lines, None)
            if line is None:
                return
            record_lines.append(line)
            yield line.replace("\r", " ") + "\n"

    create_reader = partial(
        csv.reader, delimiter=delimiter, skipinitialspace=is_padded, strict=True
    )
    reader = create_reader(feed_lines())
    while True:
        line = replayed_lines.popleft() if replayed_lines else next(remaining_lines, None)
        if line is None:
            return
        if is_quoted and '"' in line:
            replayed_lines.appendleft(line)
            try:
                row = next(reader)
                has_quoted_tab = delimiter == "\t" and "\t" in "".join(row)
                if has_quoted_tab and (len(record_lines) > 1 or len(row) == 1):
                    raise csv.Error("quotation marks of different fields were paired")
            except csv.Error:
                row = _split_invalid_line(line, delimiter)
                replayed_lines.extendleft(reversed(record_lines[1:]))
                reader = create_reader(feed_lines())
            record_lines.clear()
        else:
            row = line.replace("\r", " ").split(delimiter)
        if row[0].strip() or "".join(row).strip():
            yield row


def _split_invalid_line(line: str, delimiter: str) -> list[str]:
    if '\\"' in line:  # R, Spark and MySQL escape a quotation mark with a backslash
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, escapechar="\\", strict=True))
    return line.split(delimiter)
