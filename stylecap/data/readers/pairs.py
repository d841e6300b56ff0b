"""Stream sentence pairs from one file: a table or WMT XML."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.parallel import Pair, detect_markup, read_aligned
from stylecap.data.readers.parallel.columns import (
    detect_column_languages,
    is_pair_column_name,
    match_header,
    match_languages,
)
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.tables import SAMPLE_SIZE, Table, read_table
from stylecap.errors import DataError

_MIN_REGULAR_ROW_FRACTION = 0.9


def read_pairs(
    path: Path, options: ReadOptions, skipped: SkipCounts, languages: Pair | None = None
) -> Iterator[Pair]:
    """Yield the (source, target) pairs of `path`, including those with an empty side.

    The columns are `options.columns`; else those that the header names; else the two of a
    headerless table; else those whose text is in `languages`.
    """
    options = replace(options, text_column=None)
    if detect_markup(path, options.encoding) == "WMT XML":
        yield from read_aligned(path, path, options, skipped, languages)
        return
    table = _open_table(path, options, skipped, languages)
    if len(table.columns) < 2:
        raise DataError(
            f"{path} holds no pairs. `pairs` takes TSV, CSV, JSON Lines, Parquet or WMT XML."
        )
    if options.columns:
        indices = [table.get_column_index(column) for column in options.columns.split(",")]
    elif table.has_header or len(table.columns) > 2:
        indices = match_header(table, languages) or match_languages(table, languages)
    else:
        indices = [0, 1]
    if len(indices) != 2 or indices[0] == indices[1]:
        raise DataError(
            f"{path} has the columns {table.format_columns()}.\n"
            "Name the source and target columns with `columns`, such as '2,1'."
        )
    rows = table.select_columns(indices, skipped)
    if table.delimiter:  # every field is a string
        yield from ((source, target) for source, target in rows)
        return
    for source, target in rows:
        if isinstance(source, list | dict) or isinstance(target, list | dict):
            skipped["field that is not text"] += 1
        else:
            yield str(source), str(target)


def contains_pairs(path: Path, options: ReadOptions, languages: Pair | None = None) -> bool:
    """Return whether `path` is a table whose header or text shows two languages."""
    table = _open_table(path, options, SkipCounts(), languages)
    is_regular = [len(row) == len(table.columns) for row in islice(table.rows, SAMPLE_SIZE)]
    if len(table.columns) < 2 or sum(is_regular) < _MIN_REGULAR_ROW_FRACTION * len(is_regular):
        return False
    return (
        bool(match_header(table, languages))
        or len(set(detect_column_languages(table).values())) > 1
    )


def _open_table(
    path: Path, options: ReadOptions, skipped: SkipCounts, languages: Pair | None
) -> Table:
    return read_table(path, options, skipped, partial(is_pair_column_name, languages=languages))
