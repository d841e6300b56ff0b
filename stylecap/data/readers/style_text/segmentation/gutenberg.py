"""Split a Project Gutenberg book into sentences and verse, without its front and back matter."""

from collections.abc import Iterator

import regex
import sentencex

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.segmentation import blocks

_HEADER_END = regex.compile(
    r"^\*{3} ?START OF TH.{1,3} PROJECT GUTENBERG.*|^\W*END\W*THE SMALL PRINT.*", regex.I | regex.M
)
_FOOTER_START = regex.compile(r"^\W*End of (?:the |this )?Project Gutenberg", regex.I | regex.M)
_SMALL_PRINT_IS_LAST = regex.compile(r'The "legal small print" and other(?:.+\n)+')
_SMALL_PRINT_START = regex.compile(r"Corrected EDITIONS of our|\*START\W*THE SMALL PRINT")
_PRODUCTION_NOTE = regex.compile(
    r"Distributed\s+Proofread|Project\s+Gutenberg\s+E-?(?:book|text)", regex.I
)
_HINT = regex.compile(r"gutenberg|small print|proofread", regex.I)
_CREDITS = regex.compile(
    r"gutenberg|^copyright|\be-?(?:text|book)s?\b|proofread|^\W*(?:produced by|transcriber)",
    regex.I,
)
_OTHER_SENTENCE_END = regex.compile(r"[.!?。！？…]\s?[»«」』›‹]+$|…[\"')]*$")


def extract_book_body(text: str) -> str | None:
    """Return `text` without Project Gutenberg's license, or None if it is not such a book."""
    if not _HINT.search(text):
        return None
    # The small print precedes the body, except in some books of about 2002.
    if len(parts := _SMALL_PRINT_IS_LAST.split(text, maxsplit=1)) > 1:
        return _SMALL_PRINT_START.split(parts[1], maxsplit=1)[0]
    body = _FOOTER_START.split(_HEADER_END.split(text)[-1], maxsplit=1)[0]
    return body if len(body) < len(text) or _PRODUCTION_NOTE.search(text[:2000]) else None


def segment_book(text_blocks: list[list[str]], language: str, skipped: SkipCounts) -> Iterator[str]:
    """Yield the sentences and verses of a book's `text_blocks`, and count the rest in `skipped`.

    A book is fully punctuated, so unterminated text is a title, a signature or a fragment.
    """
    for lines in text_blocks:
        if blocks.is_sentence_list(lines):
            for line in lines:
                if blocks.is_title(line) or _CREDITS.search(line):
                    skipped["heading"] += 1
                else:
                    yield from sentencex.segment(language, line)
        elif _CREDITS.search(" ".join(lines)) or blocks.is_table_of_contents(lines):
            skipped["credits or table of contents"] += 1
        else:
            has_heading = lines[0].isupper() or (len(lines) == 1 and blocks.is_title(lines[0]))
            if has_heading:
                skipped["heading"] += 1
            yield from _segment_block(lines[has_heading:], language, skipped)


def _segment_block(lines: list[str], language: str, skipped: SkipCounts) -> Iterator[str]:
    if blocks.is_capitalized_verse(lines):
        for verse in blocks.split_at_pauses(lines):
            if 1 < len(verse) <= blocks.MAX_VERSE_LINES:
                yield "\n".join(verse)
            else:
                skipped[f"verse of 1 line or over {blocks.MAX_VERSE_LINES} lines"] += 1
        return
    for sentence in filter(str.strip, sentencex.segment(language, " ".join(lines))):
        if blocks.ends_with_terminator(sentence.strip()) or _OTHER_SENTENCE_END.search(
            sentence.strip()
        ):
            yield sentence
        else:
            skipped["sentence fragment in a book"] += 1
