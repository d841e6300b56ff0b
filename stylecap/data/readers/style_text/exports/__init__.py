"""Read the posts of an export: delimited text, JSON, JSON Lines, Parquet or a Twitter archive."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from stylecap.data.readers.delimited import DELIMITERS
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import detect_format, read_json, read_records
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.documents.html import extract_html_text
from stylecap.data.readers.style_text.exports.nested_records import extract_posts, find_records
from stylecap.data.readers.style_text.exports.text_column import (
    NoTextError,
    get_text_rank,
    is_column_name,
    select_text_column,
)
from stylecap.data.readers.style_text.exports.twitter import (
    is_archive_script,
    is_retweet,
    parse_archive_script,
)
from stylecap.data.readers.style_text.mojibake import repair_mojibake
from stylecap.data.readers.tables import count_words, read_table
from stylecap.data.readers.text import get_format_suffix, normalize_text, read_head, read_text
from stylecap.errors import DataError

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def is_export(text: str, options: ReadOptions) -> bool:
    """Return whether `text` is JSON or starts with a header, whatever its file's suffix."""
    first_line = text[:1000].lstrip().partition("\n")[0].casefold()
    names = [name.strip(' "') for name in re.split(f"[{DELIMITERS}]", first_line)]
    requested = (options.text_column or "").strip().casefold()
    has_text_name = any(get_text_rank(name) or name == requested != "" for name in names)
    has_header = len(names) > 1 and has_text_name and all(name.count(" ") < 3 for name in names)
    # Prose has a space after each comma, and may contain one word such as `message`.
    has_header = has_header and (", " not in first_line or sum(map(is_column_name, names)) > 1)
    has_index = requested.isdigit() and "\t" in first_line
    return has_header or has_index or bool(_JSON_START.match(text)) or is_archive_script(text)


def read_posts(path: Path, options: ReadOptions, skipped: SkipCounts) -> Iterator[str]:
    """Yield each post in `path` as plain text, and count the other records in `skipped`.

    `options.text_column` selects the column. A file without one raises `NoTextError`.
    """
    try:
        fields = _read_text_fields(path, options, skipped)
    except RecursionError as error:
        raise DataError(f"{path} nests too deeply. Export the posts as a flat list.") from error
    for field in fields:
        if not field.strip():
            skipped["record without text"] += 1
        elif is_retweet(field):
            skipped["retweet"] += 1
        else:
            # JSON can hold half of an emoji's surrogate pair, which cannot be encoded.
            text = normalize_text(field.encode(errors="ignore").decode())
            yield extract_html_text(repair_mojibake(text), skipped)


def _read_text_fields(path: Path, options: ReadOptions, skipped: SkipCounts) -> Iterable[str]:
    encoding, suffix = options.encoding, get_format_suffix(path)
    if suffix == ".js" or (suffix != ".parquet" and is_archive_script(read_head(path, encoding))):
        records = find_records(parse_archive_script(read_text(path, encoding), path), skipped)
        return extract_posts(records, path, options.text_column, skipped)
    file_format = detect_format(path, encoding)
    if file_format in ("JSON Lines", "Parquet"):
        return extract_posts(
            read_records(path, encoding, skipped), path, options.text_column, skipped
        )
    if file_format == "JSON" or suffix == ".json":
        records = find_records(read_json(path, encoding), skipped)
        return extract_posts(records, path, options.text_column, skipped)
    return _read_delimited_fields(path, options, skipped)


def _read_delimited_fields(path: Path, options: ReadOptions, skipped: SkipCounts) -> Iterator[str]:
    table = read_table(path, options, skipped, is_column_name)
    if not table.sample:
        raise NoTextError(f"{path} has no data rows. It may be truncated.")
    word_counts = [[*map(count_words, column)] for column in zip(*table.sample, strict=True)]
    means = [sum(counts) / len(counts) for counts in word_counts]
    if options.text_column:
        index = table.get_column_index(options.text_column)
    else:
        mean_word_counts = dict(zip(table.columns, means, strict=True))
        name = select_text_column(path, mean_word_counts, table.format_columns())
        index = table.columns.index(name)
    if not table.has_header and word_counts[index][0] == 0 and all(word_counts[index][1:]):
        next(table.rows)
        skipped["header with unknown column names"] += 1
    # In any other column, an unquoted delimiter would shift another field into the text.
    rows = table.select_columns([index], skipped, merge_overflow=index == len(table.columns) - 1)
    return (text for (text,) in rows)
