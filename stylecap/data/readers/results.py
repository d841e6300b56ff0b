"""Read generated captions: COCO's results format, or the JSON Lines of `stylecap caption`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from stylecap.data.readers.captions import CaptionedImage
from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import flatten_record, read_records
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.errors import DataError

# `COCO_val2014_000000000042.jpg` and `000000000042.jpg` both have the id 42.
_COCO_ID = re.compile(r"(?:^|[_/])(\d{12})(?:\.\w+)?$")


def read_results(
    path: Path,
    images: Sequence[CaptionedImage],
    options: ReadOptions | None = None,
    skipped: SkipCounts | None = None,
) -> dict[str, list[str]]:
    """Return, for each style in `path`, one caption for each of `images`, in their order.

    Results for other images are counted in `skipped`, or logged if it is `None`.
    """
    skip_counts = SkipCounts() if skipped is None else skipped
    indices_by_alias = _index_aliases(images)
    styles: dict[str, dict[int, str]] = defaultdict(dict)
    for name, style, caption in _read_entries(path, options or ReadOptions(), skip_counts):
        parts = name.replace("\\", "/").split("/")
        aliases = ["/".join(parts[start:]) for start in range(len(parts))] + _parse_coco_id(name)
        indices = next((indices_by_alias[key] for key in aliases if key in indices_by_alias), [])
        captions = styles[style]
        if not indices:
            skip_counts["result for an image without references"] += 1
        elif len(indices) > 1:
            raise DataError(
                f"{path}: {name} matches both {images[indices[0]].name} and "
                f"{images[indices[1]].name}. Give the image's relative path under the key 'image'."
            )
        elif indices[0] in captions:
            raise DataError(f"{path} has two {style!r} captions of {name}. It needs exactly one.")
        else:
            captions[indices[0]] = caption
    for style, captions in (styles or {"plain": {}}).items():
        if missing := [image.name for index, image in enumerate(images) if index not in captions]:
            raise DataError(
                f"{path} has no {style!r} caption of {len(missing):,} of the {len(images):,} "
                f"images, such as {missing[0]}. "
                "To score a subset, list its images in a file for `split`."
            )
    if skipped is None:
        log_skip_counts(path, skip_counts)
    return {
        style: [captions[index] for index in sorted(captions)] for style, captions in styles.items()
    }


def _index_aliases(images: Sequence[CaptionedImage]) -> dict[str, list[int]]:
    """Map each alias to the indices of the `images` for which it is the most specific match."""
    levels: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(5)]
    for index, image in enumerate(images):
        name = unicodedata.normalize("NFC", image.name)
        path = PurePosixPath(name.replace("\\", "/"))
        aliases = [str(path), str(image.id), path.name, path.stem, *_parse_coco_id(name)]
        for level, alias in zip(levels, aliases, strict=False):
            level[alias].append(index)
    return {alias: indices for level in reversed(levels) for alias, indices in level.items()}


def _parse_coco_id(name: str) -> list[str]:
    return [str(int(digits)) for digits in _COCO_ID.findall(name)]


def _read_entries(
    path: Path, options: ReadOptions, skipped: SkipCounts
) -> Iterator[tuple[str, str, str]]:
    """Yield the image name or id, the style and the caption of each record of `path`."""
    records = read_records(path, get_file_options(path, options).encoding, skipped)
    text_column = (options.text_column or "caption").strip().casefold()
    for number, record in enumerate(map(flatten_record, records), 1):
        name = record.get("image") or record.get("image_id")
        name = int(name) if isinstance(name, float) and name.is_integer() else name
        style = record.get("style", "plain")
        caption = record.get(text_column, record.get("caption"))
        if name is None or not (isinstance(style, str) and isinstance(caption, str)):
            raise DataError(
                f"{path} is not a results file (record {number}). That is a JSON list or JSON "
                "Lines, of objects with 'caption' and either 'image' or 'image_id'."
            )
        yield unicodedata.normalize("NFC", str(name).strip()), style.strip(), caption.strip()
