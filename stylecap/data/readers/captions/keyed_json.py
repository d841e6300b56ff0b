"""Read a JSON object that maps each image's file name to its captions."""

from collections.abc import Iterator

from stylecap.data.readers.captions.record import IMAGE_SUFFIX, CaptionRecord
from stylecap.data.readers.captions.table import parse_captions
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.records import Record
from stylecap.data.readers.skipped import SkipCounts


def is_keyed_by_image(document: Record) -> bool:
    """Return whether every key of `document` is an image's file name."""
    return bool(document) and all(map(IMAGE_SUFFIX.search, document))


def read_keyed_json(
    document: Record, options: ReadOptions, skipped: SkipCounts
) -> Iterator[CaptionRecord]:
    """Yield each caption in `document`. In an object, it is under `options.text_column`."""
    for name, value in document.items():
        field = value.get(options.text_column or "caption") if isinstance(value, dict) else value
        for caption in parse_captions(field, skipped):
            yield CaptionRecord(name, caption)
