"""The output formats of `stylecap caption`. Each yields its lines as the captions arrive."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stylecap.inference.batch_inference import CaptionRecord

type ImageCaptions = tuple[Path, list[CaptionRecord]]
"""An image's path, and its caption in each style."""

_COCO_FILE_STEM = re.compile(r"(?:COCO_\w+_)?(\d{12})")


def format_text(
    images: Iterable[ImageCaptions], *, show_labels: bool, show_pivot: bool
) -> Iterator[str]:
    """Yield a block for each of `images`; without `show_labels`, only its one style."""
    for path, records in images:
        if show_labels:
            yield format_caption_block(
                path, {record.style: "\n".join(record.candidates) for record in records}
            )
        else:
            yield "\n".join(records[0].candidates)
        if show_pivot:
            yield f"  pivot  {records[0].pivot}" if show_labels else records[0].pivot


def format_caption_block(path: Path, captions_by_style: Mapping[str, str]) -> str:
    """Return an image's `path`, followed by an indented line for each style and its caption."""
    style_width = max(map(len, captions_by_style))
    indented_newline = "\n" + " " * (style_width + 4)
    lines = [
        f"  {style:{style_width}}  " + text.replace("\n", indented_newline)
        for style, text in captions_by_style.items()
    ]
    return "\n".join([str(path), *lines])


def format_json_lines(
    images: Iterable[ImageCaptions],
    warnings: Sequence[str],
    *,
    show_pivot: bool,
    show_candidates: bool,
) -> Iterator[str]:
    """Yield a JSON object for each caption. It has the key `warnings` only if there are any."""
    for path, records in images:
        for record in records:
            entry: dict[str, object] = {
                "image": str(path),
                "style": record.style,
                "caption": record.caption,
                "confidence": record.confidence,
            }
            if show_candidates:
                entry["candidates"] = record.candidates
            if show_pivot:
                entry["pivot"] = record.pivot
            if warnings or record.warnings:
                entry["warnings"] = [*record.warnings, *warnings]
            yield json.dumps(entry, ensure_ascii=False)


def format_coco_results(images: Iterable[ImageCaptions]) -> Iterator[str]:
    """Yield one JSON array in the COCO results format. Each of `images` must have one caption."""
    entries = [
        {"image_id": _get_coco_image_id(path), "caption": record.caption}
        for path, (record,) in images
    ]
    yield json.dumps(entries, ensure_ascii=False)


def _get_coco_image_id(path: Path) -> int | str:
    """Return the numeric id in a COCO file name, or else the file name."""
    match = _COCO_FILE_STEM.fullmatch(path.stem)
    return int(match[1]) if match else path.name
