"""Detect what a file or directory holds, and summarize how it is read."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stylecap.data.images import IMAGE_SUFFIXES
from stylecap.data.readers.captions import is_caption_source, read_caption_file
from stylecap.data.readers.dictionary import read_dictionary_entries
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.pairs import contains_pairs, read_pairs
from stylecap.data.readers.parallel import Pair, detect_markup, read_sentences
from stylecap.data.readers.parallel.cedict import is_cedict
from stylecap.data.readers.parallel.columns import DEFAULT_LANGUAGES
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text import read_style_sentences
from stylecap.data.readers.text import get_format_suffix
from stylecap.errors import DataError
from stylecap.io.files import list_files
from stylecap.text.words import detect_caption_language

MAX_RECORDS = 20
_LANGUAGE_SUFFIX = re.compile(r"\.(?!md|js)[a-z]{2}")  # as in `train.en`

Record = dict[str, Any]


@dataclass(frozen=True)
class Inspection:
    """The result of `stylecap inspect`."""

    kind: str
    layout: str
    count: int
    records: list[Record]
    """The first `MAX_RECORDS` records."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of skipped records or files, by reason."""
    details: dict[str, Any] = field(default_factory=dict)


def inspect_path(
    path: Path, languages: Pair | None = None, options: ReadOptions | None = None
) -> Inspection:
    """Read `path` with `options`. `languages` are those of pairs; the first is a style text's."""
    options, skipped = options or ReadOptions(), SkipCounts()
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    pair_languages = languages if languages and all(languages) else None
    markup = None if path.is_dir() else detect_markup(path, options.encoding)
    if markup == "SGM":
        return _inspect_sentences(path, markup, options)
    if markup:
        return _inspect_pairs(markup, read_pairs(path, options, skipped, pair_languages), skipped)
    if is_caption_source(path, options):
        return _inspect_captions(path, options)
    if path.is_dir():
        if images := list_files(path, IMAGE_SUFFIXES, skipped):
            records = ({"image": image.relative_to(path).as_posix()} for image in images)
            return _count_records("photos", "a directory of images", records, skipped)
    elif is_cedict(path, options.encoding):
        entries = read_dictionary_entries(path, options, skipped, DEFAULT_LANGUAGES)
        return _inspect_pairs("CC-CEDICT", entries, skipped)
    elif options.columns or (
        not options.text_column and contains_pairs(path, options, pair_languages)
    ):
        pairs = read_pairs(path, options, skipped, pair_languages)
        return _inspect_pairs("a table", pairs, skipped)
    elif _LANGUAGE_SUFFIX.fullmatch(get_format_suffix(path)):
        return _inspect_sentences(path, "one sentence per line", options)
    return _inspect_style_text(path, languages[0] if languages else None, options)


def _inspect_captions(path: Path, options: ReadOptions) -> Inspection:
    skipped = SkipCounts()
    caption_file = read_caption_file(path, options, skipped)
    images = caption_file.images
    records = (
        {"image": image.name, "caption": caption} for image in images for caption in image.captions
    )
    inspection = _count_records("captions", caption_file.layout, records, skipped)
    inspection.details["photos"] = len(images)
    if splits := Counter(image.split for image in images if image.split):
        inspection.details["splits"] = dict(splits)
    return inspection


def _inspect_pairs(layout: str, pairs: Iterable[Pair], skipped: SkipCounts) -> Inspection:
    records = ({"source": source, "target": target} for source, target in pairs)
    return _count_records("pairs", layout, records, skipped)


def _inspect_sentences(path: Path, layout: str, options: ReadOptions) -> Inspection:
    skipped = SkipCounts()
    records = ({"text": text} for text in read_sentences(path, options, skipped))
    return _count_records("text", layout, records, skipped)


def _inspect_style_text(path: Path, language: str | None, options: ReadOptions) -> Inspection:
    skipped = SkipCounts()
    sentences = read_style_sentences(path, language or "en", options, skipped)
    if not language and (detected_language := detect_caption_language(sentences)) != "en":
        return _inspect_style_text(path, detected_language, options)
    distinct = list(dict.fromkeys(sentences))
    skipped["duplicate sentence"] += len(sentences) - len(distinct)
    records = ({"text": text} for text in distinct)
    inspection = _count_records("text", "style text", records, skipped)
    inspection.details["language"] = language or "en"
    inspection.details["in verse"] = sum("\n" in text for text in distinct)
    return inspection


def _count_records(
    kind: str, layout: str, records: Iterable[Record], skipped: SkipCounts
) -> Inspection:
    """Consume `records`, whose reader updates `skipped`; one with an empty field is skipped too."""
    first_records, record_count = list[Record](), 0
    for record in records:
        if not all(map(str.strip, record.values())):
            skipped["empty text"] += 1
            continue
        record_count += 1
        if record_count <= MAX_RECORDS:
            first_records.append(record)
    return Inspection(kind, layout, record_count, first_records, dict(+skipped))
