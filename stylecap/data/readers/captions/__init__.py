"""Select the reader for a caption file or directory, and group its captions by image."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stylecap.data.readers.captions.coco import is_coco, read_coco
from stylecap.data.readers.captions.huggingface import find_metadata_files, resolve_records
from stylecap.data.readers.captions.karpathy import is_karpathy, read_karpathy
from stylecap.data.readers.captions.keyed_json import is_keyed_by_image, read_keyed_json
from stylecap.data.readers.captions.lines import FORMAT_HINT, has_caption_lines, read_caption_lines
from stylecap.data.readers.captions.record import IMAGE_SUFFIX, CaptionRecord
from stylecap.data.readers.captions.sidecars import find_sidecars, read_sidecars
from stylecap.data.readers.captions.table import (
    IMAGE_COLUMNS,
    is_caption_table_column,
    read_caption_table,
)
from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import (
    Record,
    detect_format,
    extract_records,
    read_json,
    read_records,
)
from stylecap.data.readers.skipped import SkipCounts, format_skip_counts, log_skip_counts
from stylecap.data.readers.tables import build_table, read_table
from stylecap.data.readers.text import read_text
from stylecap.errors import ConfigError, DataError
from stylecap.io.files import list_files

MAX_CAPTION_LENGTH = 5000
SPLIT_ALIASES = {"restval": "train", "valid": "val", "validation": "val", "dev": "val"}
_COLOR_CODE_OR_NUL = re.compile(r"\x1b\[[\d;]*m|\x00")


class JsonLayout(NamedTuple):
    """A layout of captions in a JSON object."""

    name: str
    matches: Callable[[Record], bool]
    read: Callable[[Record, ReadOptions, SkipCounts], Iterable[CaptionRecord]]


JSON_LAYOUTS = (
    JsonLayout("Karpathy's splits", is_karpathy, read_karpathy),
    JsonLayout("COCO's JSON", is_coco, read_coco),
    JsonLayout("JSON", is_keyed_by_image, read_keyed_json),
)
"""In order of precedence. Any other JSON document is read as a table of records."""


@dataclass
class CaptionedImage:
    """An image's relative path, id, captions and split, as a caption file gives them."""

    name: str
    id: int | str
    captions: list[str] = field(default_factory=list)
    split: str = ""


@dataclass(frozen=True)
class CaptionFile:
    """A description of a caption file's layout, and its images in file order."""

    layout: str
    images: list[CaptionedImage]


def read_captions(
    path: Path,
    split: Path | None = None,
    options: ReadOptions | None = None,
    skipped: SkipCounts | None = None,
) -> list[CaptionedImage]:
    """Return the images of `path` in `split`, which is a split's name or a file of image names.

    Skipped records are counted in `skipped`, or logged if it is `None`.
    """
    options, skip_counts = options or ReadOptions(), SkipCounts()
    images = read_caption_file(path, options, skip_counts).images
    if split is not None:
        images = select_split(images, split.name) or _select_listed_images(
            images, path, split, options, skip_counts
        )
    if skipped is None:
        log_skip_counts(path, skip_counts)
    else:
        skipped.update(skip_counts)
    return images


def select_split(images: Sequence[CaptionedImage], split: str) -> list[CaptionedImage]:
    """Return the `images` whose split is `split` or an alias of it."""
    return [image for image in images if image.split == _normalize_split(split)]


def read_caption_file(path: Path, options: ReadOptions, skipped: SkipCounts) -> CaptionFile:
    """Read every caption of `path` with `options`, counting unusable records in `skipped`."""
    layout, records = _open_captions(path, options, skipped)
    images: dict[str, CaptionedImage] = {}
    for name, caption, image_id, split in records:
        if len(caption) > MAX_CAPTION_LENGTH:
            raise DataError(
                f"{path}: a caption of {name} has {len(caption):,} characters. "
                f"The limit is {MAX_CAPTION_LENGTH:,}."
            )
        if not caption.isprintable():
            caption = _COLOR_CODE_OR_NUL.sub("", caption)
        if not (caption[:1].isalnum() or any(map(str.isalnum, caption))):
            skipped["empty caption"] += 1
            continue
        if name not in images:
            image_id = name if image_id is None else image_id
            images[name] = CaptionedImage(name, image_id, [], _normalize_split(split))
        images[name].captions.append(" ".join(caption.split()))
    if not images:
        summary = f" (skipped {format_skip_counts(skipped)})" if +skipped else ""
        raise DataError(f"{path} holds no captions{summary}. {FORMAT_HINT}")
    return CaptionFile(layout, list(images.values()))


def is_caption_source(path: Path, options: ReadOptions) -> bool:
    """Return whether the file or directory `path`, read with `options`, names images."""
    if path.is_dir():
        files = list_files(path, None)
        return bool(find_metadata_files(files) or find_sidecars(files, SkipCounts()))
    if detect_format(path, options.encoding) == "JSON":
        document = read_json(path, options.encoding)
        if isinstance(document, dict) and ("images" in document or is_keyed_by_image(document)):
            return True
        table = build_table(path, extract_records(document))
    else:
        table = read_table(path, options, SkipCounts(), is_caption_table_column)
    if any(name.partition(".")[0] in IMAGE_COLUMNS and name != "id" for name in table.columns):
        return True
    # In records, a file name under another key is typically a post's attachment.
    rows = table.sample if table.delimiter else []
    return sum(bool(IMAGE_SUFFIX.search("\t".join(row))) for row in rows) > len(rows) / 2


def _open_captions(
    path: Path, options: ReadOptions, skipped: SkipCounts
) -> tuple[str, Iterable[CaptionRecord]]:
    """Return the name of the layout of `path`, and its records."""
    if path.is_dir():
        return _open_directory(path, options, skipped)
    match detect_format(path, options.encoding):
        case "JSON":
            return _open_json(path, options, skipped)
        case "JSON Lines":
            table = build_table(path, list(read_records(path, options.encoding, skipped)))
            return "records", read_caption_table(table, options, skipped)
    table = read_table(path, options, SkipCounts(), is_caption_table_column)
    if not (options.columns or options.text_column) and has_caption_lines(table, options.encoding):
        records = read_caption_lines(path, options.encoding, skipped)
        return "a name and a caption on each line", records
    table = read_table(path, options, skipped, is_caption_table_column)
    return "a table" if table.delimiter else "records", read_caption_table(table, options, skipped)


def _open_directory(
    directory: Path, options: ReadOptions, skipped: SkipCounts
) -> tuple[str, Iterable[CaptionRecord]]:
    files = list_files(directory, None, skipped)
    if metadata_files := find_metadata_files(files):
        return "Hugging Face's metadata", chain.from_iterable(
            resolve_records(
                _open_captions(file, options, skipped)[1], file.parent.relative_to(directory)
            )
            for file in metadata_files
        )
    records = read_sidecars(directory, find_sidecars(files, skipped), options.encoding)
    return "a text file beside each image", records


def _open_json(
    path: Path, options: ReadOptions, skipped: SkipCounts
) -> tuple[str, Iterable[CaptionRecord]]:
    document = read_json(path, options.encoding)
    for layout in JSON_LAYOUTS:
        if isinstance(document, dict) and layout.matches(document):
            try:
                return layout.name, list(layout.read(document, options, skipped))
            except (KeyError, TypeError, AttributeError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
                raise DataError(
                    f"{path} is malformed as {layout.name}: {cause}. {FORMAT_HINT}"
                ) from error
    table = build_table(path, list(extract_records(document)))
    return "records", read_caption_table(table, options, skipped)


def _select_listed_images(
    images: Sequence[CaptionedImage],
    path: Path,
    split: Path,
    options: ReadOptions,
    skipped: SkipCounts,
) -> list[CaptionedImage]:
    if not split.is_file():
        splits = ", ".join(sorted({image.split for image in images})) or "none"
        raise ConfigError(
            f"`split` {str(split)!r} is neither a file nor a split of {path} "
            f"(its splits: {splits})."
        )
    text = read_text(split, get_file_options(split, options).encoding)
    names = {line.strip() for line in text.split("\n")} - {""}
    aliases = [{image.name, PurePosixPath(image.name).name, str(image.id)} for image in images]
    selected = [image for image, keys in zip(images, aliases, strict=True) if keys & names]
    if not selected:
        raise DataError(f"{split} names no image of {path}. It should hold one file name per line.")
    skipped.update("split entry without a caption" for _ in names.difference(*aliases))
    return selected


def _normalize_split(split: str) -> str:
    return SPLIT_ALIASES.get(split.lower(), split.lower())
