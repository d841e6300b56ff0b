"""Stream a delimited, JSON, JSON Lines or Parquet file as rows with named columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import regex

from stylecap.data.readers.delimited import detect_layout, is_unquoted_tsv, parse_rows
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import Record, detect_format, flatten_record, read_records
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.text import read_lines
from stylecap.errors import DataError

SAMPLE_SIZE = 200
QUOTING_SAMPLE_SIZE = 10_000  # larger, since few lines have quotation marks
MAX_KEY_SEARCH_RECORDS = 100_000

_WORD_END = regex.compile(r"\p{L}[,;]? |\p{Lo}")

Row = list[Any]


@dataclass(frozen=True)
class Table:
    """A table's columns and its data rows, which can be iterated once.

    Fields of delimited text are strings. Those of records keep their JSON types; null is `""`.
    """

    path: Path
    columns: list[str]
    """Case-folded names, dotted if nested; `"1"`, `"2"` and so on if there is no header."""
    has_header: bool
    delimiter: str | None
    """`None` for JSON, JSON Lines and Parquet."""
    sample: list[Row]
    """The first `SAMPLE_SIZE` data rows, each padded or truncated to one field per column."""
    rows: Iterator[Row]
    """All data rows as parsed, including the sample's. `select_columns` checks their lengths."""

    def format_columns(self) -> str:
        """List the columns for an error message; without a header, by their first values."""
        labels = self.columns if self.has_header or not self.sample else self.sample[0]
        return "; ".join(f"{number}: {label[:30]}" for number, label in enumerate(labels, 1))

    def get_column_index(self, column: str) -> int:
        """Return the 0-based index of `column`, which is a name or a 1-based index."""
        name = column.strip().casefold()
        for names in (self.columns, [str(index + 1) for index in range(len(self.columns))]):
            if name in names:
                return names.index(name)
        raise DataError(
            f"{self.path} has no column {column!r}. Its columns are {self.format_columns()}."
        )

    def select_columns(
        self, indices: Sequence[int], skipped: SkipCounts, merge_overflow: bool = False
    ) -> Iterator[Row]:
        """Yield each row's fields at `indices`, counting malformed rows in `skipped`.

        With `merge_overflow`, surplus fields are unquoted delimiters in the last column's text.
        """
        column_count, min_field_count = len(self.columns), max(indices) + 1
        is_every_column = list(indices) == list(range(column_count))
        for row in self.rows:
            if len(row) != column_count:
                while len(row) > column_count and not row[-1].strip():
                    row.pop()
                if len(row) > column_count and merge_overflow and self.delimiter:
                    row[column_count - 1 :] = [self.delimiter.join(row[column_count - 1 :])]
                if len(row) > column_count:
                    skipped["row with too many fields"] += 1
                    continue
                if len(row) < min_field_count:
                    skipped["row with too few fields"] += 1
                    continue
            yield row if is_every_column else [row[index] for index in indices]


def read_table(
    path: Path,
    options: ReadOptions,
    skipped: SkipCounts,
    is_column_name: Callable[[str], bool] = lambda name: False,
) -> Table:
    """Open `path` as a table, counting title lines and repeated headers in `skipped`.

    Delimited text has a header if a leading row holds a column name that `options` gives or that
    `is_column_name` accepts (it receives case-folded fields). The header then determines the
    delimiter and the column count. Otherwise every row is data.
    """
    requested = [options.text_column or "", *(options.columns or "").split(",")]
    names = {name.strip().casefold() for name in requested if name.strip(" 0123456789")}
    if (file_format := detect_format(path, options.encoding)) != "delimited text":
        records = read_records(path, options.encoding, skipped)
        # Every Parquet record has the same keys, and may hold an image's bytes.
        return build_table(path, records, () if file_format == "Parquet" else names)
    lines = dropwhile(lambda line: not line.strip(), read_lines(path, options.encoding))
    first_lines = list(islice(lines, QUOTING_SAMPLE_SIZE))
    layout = detect_layout(
        first_lines[:SAMPLE_SIZE], lambda name: name in names or is_column_name(name)
    )
    is_quoted = not (layout.delimiter == "\t" and is_unquoted_tsv(first_lines))
    first_line = first_lines[0] if first_lines else ""
    is_padded = (
        layout.known_name_count > 1
        and not layout.title_row_count
        and first_line.count(f"{layout.delimiter} ") == layout.column_count - 1
    )
    rows = parse_rows(chain(first_lines, lines), layout.delimiter, is_quoted, is_padded)
    skipped.update("title line" for _ in islice(rows, layout.title_row_count))
    if has_header := layout.known_name_count > 0:
        header = next(rows)
        columns = [name.strip().casefold() for name in header]
        if _has_row_names(first_lines[:SAMPLE_SIZE], layout.delimiter):
            columns.insert(0, "")
        if len(columns) > 1:
            rows = _skip_repeated_headers(rows, header, skipped)
    else:
        columns = [str(index + 1) for index in range(layout.column_count)]
    return _create_table(path, columns, has_header, layout.delimiter, rows)


def build_table(path: Path, records: Iterable[Record], requested_keys: Iterable[str] = ()) -> Table:
    """Build a table from the `records` of `path`, with their keys as columns.

    A list is searched whole for keys. An iterator, which may not fit in memory, is searched for
    `SAMPLE_SIZE` records, and up to `MAX_KEY_SEARCH_RECORDS` for any of `requested_keys` they lack.
    """
    flat_records = map(flatten_record, records)
    first_records = list(islice(flat_records, None if isinstance(records, list) else SAMPLE_SIZE))
    if not set(requested_keys).issubset(chain.from_iterable(first_records)):
        first_records += islice(flat_records, MAX_KEY_SEARCH_RECORDS)
    columns = list(dict.fromkeys(chain.from_iterable(first_records)))
    rows = (
        ["" if (value := record.get(column)) is None else value for column in columns]
        for record in chain(first_records, flat_records)
    )
    return _create_table(path, columns, True, None, rows)


def count_words(field: str) -> int:
    """Estimate the number of words of prose in `field`, not counting the first."""
    return 0 if field.startswith(("[{", "{", "http")) else len(_WORD_END.findall(field))


def _has_row_names(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether the quoted header lacks the column of row numbers, as in R's `write.table`."""
    header, *rows = parse_rows(lines, delimiter)
    is_numbered = all(len(row) == len(header) + 1 and row[0].isdigit() for row in rows)
    return is_numbered and bool(rows) and all(line.startswith('"') for line in lines[:2])


def _create_table(
    path: Path, columns: list[str], has_header: bool, delimiter: str | None, rows: Iterator[Row]
) -> Table:
    first_rows = list(islice(rows, SAMPLE_SIZE))
    sample = [(row + [""] * len(columns))[: len(columns)] for row in first_rows]
    return Table(path, columns, has_header, delimiter, sample, chain(first_rows, rows))


def _skip_repeated_headers(rows: Iterable[Row], header: Row, skipped: SkipCounts) -> Iterator[Row]:
    for row in rows:
        if row == header:
            skipped["repeated header"] += 1
        else:
            yield row
