"""Read captions from a table with a column of image names."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stylecap.data.readers.captions.record import IMAGE_SUFFIX, CaptionRecord
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.tables import Table
from stylecap.errors import DataError

IMAGE_COLUMNS = (
    "file_name", "filename", "image", "image_name", "image_path", "image_id", "photo", "id",
)  # fmt: skip
_CAPTION_COLUMN = re.compile(
    r"(caption|comment|text|sentence|paragraph|description|raw)s?[_ ]?\d*(?:\.raw)?"
)
_CAPTION_INDEX = re.compile(r"(\.[A-Za-z]{3,4}(?:\.\d+)?)#[\w#]+$")
_STRING_LITERAL = re.compile(r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """, re.VERBOSE)
_LIST_LITERAL = re.compile(
    rf"[\[({{]\s*+(?:(?:{_STRING_LITERAL.pattern})[,\s]*+)*+[\])}}]", re.VERBOSE
)
_WORD_BOUNDARY = re.compile(r"[^\W\d][,;]? |[\u0e00-\u0eff\u3040-\u9fff]")


def is_caption_table_column(name: str) -> bool:
    """Return whether the case-folded `name` is a known name of an image or caption column."""
    return name in IMAGE_COLUMNS or bool(_CAPTION_COLUMN.fullmatch(name))


def read_caption_table(
    table: Table, options: ReadOptions, skipped: SkipCounts
) -> Iterator[CaptionRecord]:
    """Yield the captions in the columns of `table` that `options` or the header name."""
    if not table.sample:
        return
    image_index, caption_indices = _choose_columns(table, options)
    metadata = [name for name in ("image_id", "split") if name in table.columns]
    indices = [image_index, *caption_indices, *map(table.columns.index, metadata)]
    is_caption_last = caption_indices == [len(table.columns) - 1]
    # A header with no known names arrives as the first row.
    has_unknown_header = (
        not table.has_header
        and not IMAGE_SUFFIX.search(table.sample[0][image_index])
        and bool(IMAGE_SUFFIX.search(table.sample[-1][image_index]))
    )
    if has_unknown_header:
        next(table.rows)
    for image, *fields in table.select_columns(indices, skipped, merge_overflow=is_caption_last):
        if not (name := _parse_image_name(image)):
            skipped["row without an image name"] += 1
            continue
        split = str(fields.pop()).strip() if "split" in metadata else ""
        image_id = fields.pop() if "image_id" in metadata else None
        if image_id == "" or not isinstance(image_id, int | str):
            image_id = None
        for field in fields:
            for caption in parse_captions(field, skipped):
                yield CaptionRecord(name, caption, image_id, split)


def parse_captions(value: Any, skipped: SkipCounts) -> list[str]:
    """Return the captions in `value`: a string, a list, or a list literal in a CSV field."""
    if isinstance(value, str) and _LIST_LITERAL.fullmatch(value.strip()):
        value = _parse_list_literal(value)
    captions = []
    for item in (value or [""]) if isinstance(value, list) else [value]:
        if isinstance(item, str):
            captions.append(unicodedata.normalize("NFC", item))
        else:
            skipped["caption that is not a string"] += 1
    return captions


def _parse_list_literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError):  # item by item, since NumPy writes no commas
        return [ast.literal_eval(literal) for literal in _STRING_LITERAL.findall(text)]
    return text


def _parse_image_name(value: Any) -> str:
    name = unicodedata.normalize("NFC", str(value).strip())
    if name.startswith(("http:", "https:")):
        name = name.rpartition("/")[2]
    return _CAPTION_INDEX.sub(r"\1", name) if "#" in name else name


def _choose_columns(table: Table, options: ReadOptions) -> tuple[int, list[int]]:
    """Return the index of the image column and the indices of the caption columns."""
    columns = options.columns.split(",") if options.columns else []
    requested_indices = [table.get_column_index(column) for column in columns]
    texts = [
        [text for value in column for text in parse_captions(value, SkipCounts())]
        for column in zip(*table.sample, strict=True)
    ]
    image_indices = requested_indices[:1] or _find_image_columns(table, texts)
    if options.text_column:
        caption_indices = [table.get_column_index(options.text_column)]
        image_indices = [index for index in image_indices if index not in caption_indices]
    elif requested_indices:
        caption_indices = requested_indices[1:]
    else:
        caption_indices = _find_caption_columns(table, texts, image_indices)
    if not (image_indices and caption_indices):
        raise DataError(
            f"{table.path} has the columns {table.format_columns()}.\n"
            "Name the caption column with `text_column`, or the image and caption columns with "
            "`caption_columns`, such as '1,3'."
        )
    return image_indices[0], caption_indices


def _find_image_columns(table: Table, texts: list[list[str]]) -> list[int]:
    """Return the columns that identify images: file names first, then URLs, then ids."""
    named_indices = [table.columns.index(name) for name in IMAGE_COLUMNS if name in table.columns]
    file_indices = [
        index
        for index, column in enumerate(texts)
        if sum(bool(IMAGE_SUFFIX.search(text)) for text in column) >= len(table.sample) / 2
        and not _CAPTION_COLUMN.fullmatch(table.columns[index])
    ]
    file_indices.sort(
        key=lambda index: (texts[index][0].startswith("http"), index not in named_indices)
    )
    return file_indices + named_indices


def _find_caption_columns(
    table: Table, texts: list[list[str]], image_indices: list[int]
) -> list[int]:
    """Return the columns that the header names as captions, or else the only column of text."""
    names = {index: name for index, name in enumerate(table.columns) if index not in image_indices}
    stems = {
        index: match[1]
        for index, name in names.items()
        if (match := _CAPTION_COLUMN.fullmatch(name))
    }
    if indices := [index for index, stem in stems.items() if stem == "caption"]:
        return indices
    if stems:
        return list(stems) if len(set(stems.values())) == 1 else []
    text_indices = [index for index in names if any(map(str.isalpha, "".join(texts[index])))]
    prose_indices = [
        index
        for index in text_indices
        if len(_WORD_BOUNDARY.findall("\n".join(texts[index]))) >= 2 * len(table.sample)
    ]
    candidates = (
        [index for index in text_indices if "caption" in names[index]]
        or prose_indices
        or ([] if table.has_header else text_indices)
    )
    return candidates if len(candidates) == 1 else []
