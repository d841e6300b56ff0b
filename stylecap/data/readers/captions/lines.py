"""Read lines that hold an image name and then an unquoted caption, as Flickr8k's do."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from stylecap.data.readers.captions.record import IMAGE_SUFFIX, CaptionRecord
from stylecap.data.readers.delimited import MAX_TITLE_ROWS, parse_rows
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.tables import SAMPLE_SIZE, Table
from stylecap.data.readers.text import read_lines, read_text
from stylecap.errors import DataError

FORMAT_HINT = "Use lines of 'image.jpg#0<tab>caption', a table with a header, or COCO's JSON."

# `a.jpg#0<tab>caption`, `a.jpg#zhc#0 caption`, `a.jpg,caption`, `a.jpg| 0| caption`
_CAPTION_LINE = re.compile(
    r"""
    "? (?P<name> [^\t] [^\t.]{0,254}+ [^\t]{0,255}? \.[A-Za-z]{3,4} (?:\.\d+)? ) (?:\#[\w\#]+)? "?
    (?: \s* (?P<separator>[\s,;|]) (?: \s*\d{1,2} (?=[\t,;|]) (?P=separator) )? \s* (?P<text>.*) )?
    """,
    re.DOTALL | re.VERBOSE,
)
_QUOTED_FIELD = re.compile(r'"((?:[^"]|"")*)"')


def has_caption_lines(table: Table, encoding: str | None) -> bool:
    """Return whether `table`, decoded with `encoding`, is such lines rather than columns."""
    if table.delimiter is None:
        return False
    first_field = next((row[0] for row in table.sample if IMAGE_SUFFIX.search(row[0])), "")
    match = _CAPTION_LINE.fullmatch(first_field)
    if match and match["text"] and not IMAGE_SUFFIX.search(match["text"]):
        return True  # the name is followed by something other than the delimiter
    # A first record whose caption is a word such as "photo" resembles a header.
    if table.has_header and not any(map(IMAGE_SUFFIX.search, table.columns)):
        return len(table.columns) == 1
    all_rows = parse_rows(islice(read_lines(table.path, encoding), SAMPLE_SIZE), table.delimiter)
    rows = [row for row in all_rows if any(map(IMAGE_SUFFIX.search, row))]
    if table.has_header or {len(row) for row in rows} != {max(2, len(table.columns))}:
        return True
    if table.delimiter == "\t":
        return all(
            len(row) == 2 and IMAGE_SUFFIX.search(row[0]) and "\n" not in row[1] for row in rows
        )
    return table.delimiter == "," and any(text[:1] == " " for row in rows for text in row[2:])


def read_caption_lines(
    path: Path, encoding: str | None, skipped: SkipCounts
) -> Iterator[CaptionRecord]:
    """Yield a caption per line of `path`, counting the lines above the first in `skipped`."""
    has_records = False
    for line_number, raw_line in enumerate(read_text(path, encoding).split("\n"), 1):
        line = raw_line.strip().rstrip(",;|\t")
        if match := _CAPTION_LINE.fullmatch(line):
            caption, has_records = match["text"] or "", True
            if '"' in caption and (quoted := _QUOTED_FIELD.fullmatch(caption)):
                caption = quoted[1].replace('""', '"')
            yield CaptionRecord(match["name"], caption)
        elif line and (has_records or line_number > MAX_TITLE_ROWS):
            raise DataError(
                f"{path}, line {line_number}: no image name before the text. {FORMAT_HINT}"
            )
        elif line:
            skipped["title line"] += 1
