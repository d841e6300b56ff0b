"""Stream sentences from a text, SGM, WMT XML or table file, and pairs from two aligned files."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Literal

from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.parallel.sgm import parse_sgm
from stylecap.data.readers.parallel.wmt_xml import Role, parse_wmt_xml
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.tables import SAMPLE_SIZE, read_table
from stylecap.data.readers.text import get_format_suffix, read_head_lines, read_lines
from stylecap.errors import DataError

Pair = tuple[str, str]
Markup = Literal["SGM", "WMT XML"]

MARKUP_PARSERS: dict[
    Markup, Callable[[Iterable[str], Path, Role, str | None, SkipCounts], Iterator[str]]
] = {
    "SGM": lambda lines, path, *_: parse_sgm(lines, path),
    "WMT XML": parse_wmt_xml,
}
"""The parser for each result of `detect_markup`. Any other file has one sentence per line."""
TABLE_SUFFIXES = frozenset({".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".tsv"})
_WMT_TAG = re.compile(r"<(?:src|ref|hyp)[\s>]")
_SEGMENT_TAG = re.compile(r"<seg[\s>]", re.IGNORECASE)
_TRANSLATION_MEMORY_TAG = re.compile(r"<(tmx|xliff)[\s>]", re.IGNORECASE)


def detect_markup(path: Path, encoding: str | None) -> Markup | None:
    """Return the segment markup of `path`, decoded with `encoding`; None for any other file."""
    if get_format_suffix(path) == ".parquet":
        return None
    return _classify_markup(read_head_lines(path, encoding, SAMPLE_SIZE), path)


def read_sentences(
    path: Path,
    options: ReadOptions,
    skipped: SkipCounts,
    language: str | None = None,
    role: Role = "src",
) -> Iterator[str]:
    """Stream the lines or segments of `path`, or the `options.text_column` of a table.

    Empty sentences are yielded, to preserve alignment. `language` and `role` select the side of
    a WMT XML file.
    """
    if options.text_column and get_format_suffix(path) in TABLE_SUFFIXES:
        return read_text_column(path, options, skipped)
    lines = read_lines(path, options.encoding)
    first_lines = list(islice(lines, SAMPLE_SIZE))
    lines = chain(first_lines, lines)
    if markup := _classify_markup(first_lines, path):
        return MARKUP_PARSERS[markup](lines, path, role, language, skipped)
    return lines


def read_text_column(path: Path, options: ReadOptions, skipped: SkipCounts) -> Iterator[str]:
    """Yield `options.text_column` of each row of `path` on one line; empty for a malformed row."""
    table = read_table(path, options, skipped)
    index = table.get_column_index(options.text_column or "1")
    for row in table.rows:
        if is_malformed := len(row) <= index or any(row[len(table.columns) :]):
            skipped["row with too few or too many fields"] += 1
        yield "" if is_malformed else str(row[index]).replace("\n", " ")


def read_aligned(
    source: Path,
    target: Path,
    options: ReadOptions,
    skipped: SkipCounts,
    languages: Pair | None = None,
) -> Iterator[Pair]:
    """Pair each sentence of `source` with the one at the same index in `target`.

    One WMT XML file may be both; `languages` then selects its two sides.
    """
    source_language, target_language = languages or (None, None)
    pairs = zip_longest(
        read_sentences(source, get_file_options(source, options), skipped, source_language, "src"),
        read_sentences(target, get_file_options(target, options), skipped, target_language, "ref"),
    )
    for index, pair in enumerate(pairs):
        if pair[0] is not None and pair[1] is not None:
            yield pair
            continue
        is_filled = [bool((left or right or "").strip()) for left, right in chain([pair], pairs)]
        if any(is_filled):  # trailing empty lines in one file do not affect alignment
            counts = [index + len(is_filled) * (side is not None) for side in pair]
            raise DataError(
                f"line count mismatch: {source} has {counts[0]:,} lines but {target} has "
                f"{counts[1]:,}.\n"
                "Each source line needs its translation on the same line of the target file."
            )
        skipped["trailing empty line"] += len(is_filled)


def _classify_markup(first_lines: list[str], path: Path) -> Markup | None:
    head = "\n".join(first_lines).lstrip()
    if not head.startswith("<"):
        return None
    if tag := _TRANSLATION_MEMORY_TAG.search(head):
        raise DataError(
            f"{path} is {tag[1].upper()}, which is not supported. "
            "Export it as a table, or as two aligned text files."
        )
    if _SEGMENT_TAG.search(head):
        return "WMT XML" if _WMT_TAG.search(head) else "SGM"
    if head.startswith("<?xml"):
        raise DataError(f"{path} is XML without <seg> elements. Export its sentences as text.")
    return None
