"""Convert a document or a post to normalized sentences."""

import unicodedata
from collections.abc import Iterable, Iterator

import regex
from ftfy.fixes import remove_terminal_escapes

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.segmentation.blocks import split_blocks
from stylecap.data.readers.style_text.segmentation.gutenberg import extract_book_body, segment_book
from stylecap.data.readers.style_text.segmentation.plain_text import (
    segment_document,
    segment_paragraphs,
)
from stylecap.data.readers.style_text.segmentation.plays import remove_speaker_names
from stylecap.data.readers.style_text.segmentation.social_markup import (
    has_address_or_price,
    remove_emoji_and_addresses,
)
from stylecap.text.normalization import format_sentence

MAX_SENTENCE_CHARACTERS = 1000

_BRACKETED_NOTE = regex.compile(r"\[[^\[\]]{0,2000}\]|\{[^{}]{0,200}\}|\(\d+\)")
_TYPOGRAPHY = {"_": "", "*": "", "‘": "'", "’": "'", "`": "'", "“": '"', "”": '"', "\ufeff": ""}
_DASH = regex.compile(r" ?-{2,} ?")
_TWO_LETTERS = regex.compile(r"\p{L}.*\p{L}", regex.DOTALL)


def split_document(text: str, language: str, skipped: SkipCounts) -> Iterator[str]:
    """Yield the sentences of `text`, a book or another document. Count the rest in `skipped`."""
    if (body := extract_book_body(text)) is None:
        segments = segment_document(_normalize_blocks(text, skipped), language, skipped)
    else:
        skipped["Project Gutenberg license"] += 1
        segments = segment_book(_normalize_blocks(body, skipped), language, skipped)
    return _filter_sentences(segments, language, skipped)


def split_post(text: str, language: str, skipped: SkipCounts) -> Iterator[str]:
    """Yield the sentences of `text`, which has no headings. Count the rest in `skipped`."""
    if not (text_blocks := _normalize_blocks(text, skipped)):
        skipped["text without words"] += 1
    return _filter_sentences(segment_paragraphs(text_blocks, language), language, skipped)


def _normalize_blocks(text: str, skipped: SkipCounts) -> list[list[str]]:
    text = remove_terminal_escapes(unicodedata.normalize("NFC", text))
    text = remove_emoji_and_addresses(text, skipped)
    text, note_count = _BRACKETED_NOTE.subn("", text)
    if note_count:
        skipped["bracketed note"] += note_count
    for character, replacement in _TYPOGRAPHY.items():
        text = text.replace(character, replacement)
    return split_blocks(remove_speaker_names(_DASH.sub("—", text)))


def _filter_sentences(segments: Iterable[str], language: str, skipped: SkipCounts) -> Iterator[str]:
    for segment in filter(str.strip, segments):
        if len(segment) > MAX_SENTENCE_CHARACTERS:
            skipped[f"sentence over {MAX_SENTENCE_CHARACTERS} characters"] += 1
        elif has_address_or_price(segment):
            skipped["sentence with a link, handle, hashtag or price"] += 1
        elif not _TWO_LETTERS.search(segment):
            skipped["text without words"] += 1
        else:
            yield format_sentence(segment, language)
