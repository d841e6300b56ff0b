"""Locate the metadata files of a Hugging Face `imagefolder` dataset, and resolve their records."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from stylecap.data.readers.captions.record import CaptionRecord

METADATA_NAMES = "metadata.jsonl", "metadata.csv", "metadata.parquet"
SPLIT_DIRECTORY_NAMES = "train", "val", "valid", "validation", "test"


def find_metadata_files(files: Iterable[Path]) -> list[Path]:
    """Return the metadata files among `files`."""
    return [file for file in files if file.name.removesuffix(".gz") in METADATA_NAMES]


def resolve_records(records: Iterable[CaptionRecord], parent: Path) -> Iterator[CaptionRecord]:
    """Prefix the names in `records` with `parent`, the relative directory of their metadata file.

    The name of `parent` is the default split, if it is one of `SPLIT_DIRECTORY_NAMES`.
    """
    split = parent.name if parent.name in SPLIT_DIRECTORY_NAMES else ""
    for record in records:
        yield record._replace(name=(parent / record.name).as_posix(), split=record.split or split)
