"""Read JSON, JSON Lines and Parquet files as records."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.text import get_format_suffix, read_head, read_lines, read_text
from stylecap.errors import DataError

Record = dict[str, Any]
FileFormat = Literal["Parquet", "JSON Lines", "JSON", "delimited text"]

# Up to five title lines, then a line that is one object, then another object or the end.
_JSON_LINES_START = re.compile(r'(?:\s*+[^\s\[{].*+\n){0,5}\s*+\{[ \t]*".*\}\s*+(?:(?<=\s)\{|$)')
_JSON_START = re.compile(r'\s*(?:\[\s*[{\[\]"]|\{\s*["}])')


def detect_format(path: Path, encoding: str | None = None) -> FileFormat:
    """Return the format of `path`, by content for text: datasets often have the wrong suffix."""
    if get_format_suffix(path) == ".parquet":
        return "Parquet"
    head = read_head(path, encoding).replace("\r", "\n").strip()
    if "\n" in head and _JSON_LINES_START.match(head):
        return "JSON Lines"
    return "JSON" if _JSON_START.match(head) else "delimited text"


def read_json(path: Path, encoding: str | None = None) -> Any:
    """Parse `path`, decoded with `encoding`, as one JSON document."""
    return parse_json(read_text(path, encoding), path)


def parse_json(text: str, path: Path) -> Any:
    """Parse `text` as one JSON document. `path` names the file in error messages."""
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: invalid JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} nests too deeply, or has a number of over 4,300 digits."
        ) from error


def read_records(path: Path, encoding: str | None, skipped: SkipCounts) -> Iterator[Record]:
    """Stream the records of the JSON, JSON Lines or Parquet file `path`, with nesting intact."""
    match detect_format(path, encoding):
        case "Parquet":
            return _read_parquet(path)
        case "JSON Lines":
            return _read_json_lines(path, encoding, skipped)
        case _:
            return extract_records(read_json(path, encoding))


def extract_records(document: Any) -> Iterator[Record]:
    """Yield the items of `document`, or of an object, its rows or its longest list of objects."""
    if isinstance(document, dict):
        lists = (value for value in document.values() if isinstance(value, list) and value)
        record_lists = (items for items in lists if isinstance(items[0], dict))
        document = transpose_columns(document) or max(record_lists, key=len, default=[document])
    items = document if isinstance(document, list) else [document]
    return (item if isinstance(item, dict) else {"text": item} for item in items)


def transpose_columns(document: Record) -> list[Record] | None:
    """Return the rows of `document` if it maps names to columns, as a data frame's JSON does."""
    columns = []
    for value in document.values():
        is_indexed = isinstance(value, dict) and all(map(str.isdigit, value))
        column = list(value.values()) if is_indexed else value
        if not isinstance(column, list) or any(isinstance(field, dict) for field in column):
            return None
        columns.append(column)
    if len(columns) < 2 or len(set(map(len, columns))) > 1:
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def flatten_record(record: Record, max_depth: int = 3) -> Record:
    """Return `record` with case-folded keys, and objects up to `max_depth` as dotted keys."""
    flat_record: Record = {}
    for key, value in record.items():
        name = key.strip().casefold()
        if isinstance(value, dict) and max_depth:
            for inner_name, inner_value in flatten_record(value, max_depth - 1).items():
                flat_record[f"{name}.{inner_name}"] = inner_value
        else:
            flat_record[name] = value
    return flat_record


def _read_json_lines(path: Path, encoding: str | None, skipped: SkipCounts) -> Iterator[Record]:
    has_records = False
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        has_records = has_records or line.lstrip().startswith("{")
        if not has_records:
            skipped["title line"] += 1
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(f"{path}, line {line_number}: not a complete JSON object.")
        yield record


def _read_parquet(path: Path) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet  # slow to import

    try:
        for batch in parquet.ParquetFile(path).iter_batches(1024):
            yield from batch.to_pylist()
    except (OSError, ArrowException) as error:
        raise DataError(f"cannot read {path}: {str(error).rstrip('.')}.") from error
