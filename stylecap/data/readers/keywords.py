"""The reader of a user's keywords: one on each line, on one line, or in a column of a table."""

from pathlib import Path

from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.tables import Table, read_table
from stylecap.errors import DataError

COLUMN_NAMES = "keyword", "keywords", "noun", "nouns", "tag", "tags", "term", "terms", "name"
"""In order of precedence."""


def read_keywords(path: Path, options: ReadOptions) -> list[str]:
    """Return the distinct keywords in `path`, in order. Raises `DataError` if there is none."""
    skipped = SkipCounts()
    table = read_table(path, options, skipped, COLUMN_NAMES.__contains__)
    if table.has_header or options.text_column:
        rows = table.select_columns([_select_column(table, options)], skipped)
    elif len(table.sample) > 1 and len(table.columns) > 1:
        raise _build_column_error(table)
    else:
        rows = table.rows
    keywords_by_folded_text: dict[str, str] = {}
    for field in (field for row in rows for field in row):
        if keyword := " ".join(str(field).split()):
            skipped["duplicate"] += keyword.casefold() in keywords_by_folded_text
            keywords_by_folded_text.setdefault(keyword.casefold(), keyword)
    log_skip_counts(path, skipped)
    if not keywords_by_folded_text:
        raise DataError(f"{path} has no keyword. Write one on each line.")
    return list(keywords_by_folded_text.values())


def _select_column(table: Table, options: ReadOptions) -> int:
    if options.text_column:
        return table.get_column_index(options.text_column)
    names = [name for name in COLUMN_NAMES if name in table.columns]
    if not names and len(table.columns) > 1:
        raise _build_column_error(table)
    return table.get_column_index(names[0]) if names else 0


def _build_column_error(table: Table) -> DataError:
    return DataError(
        f"{table.path} has several columns ({table.format_columns()}). "
        "Name the column of keywords with `text_column`."
    )
