"""Split plain text into sentences and verse: paragraphs, a sentence per line, or stanzas.

Unlike a book's, this text need not be punctuated, so only headings and notices are skipped.
"""

from collections.abc import Iterator
from itertools import batched, chain, pairwise
from statistics import median

import regex
import sentencex

from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text.segmentation import blocks

MIN_WRAP_COLUMNS = 36
"""Prose is not wrapped to a median line width below this, so such lines are verse."""
MAX_WRAP_COLUMNS = 132

_COPYRIGHT_NOTICE = regex.compile(r"(?i)(?:copyright\W*(?:©|\(c\)|\d{4})|©\s*\d{4})")
_LIST_MARKER = regex.compile(r"^(?:\d{1,4}[.)]|[-•▪●]) +")
_WIDE_CHARACTER = regex.compile(r"\p{East_Asian_Width=Wide}")


def segment_document(
    text_blocks: list[list[str]], language: str, skipped: SkipCounts
) -> Iterator[str]:
    """Yield the sentences and verses of `text_blocks`, and count the headings in `skipped`."""
    # Where most lines have the form of a heading, they are the content: a list of headlines.
    lines = list(chain.from_iterable(text_blocks))
    has_headings = sum(map(_is_heading, lines)) <= len(lines) / 2
    body = []
    for block in text_blocks:
        if len(block) < blocks.MIN_LIST_LINES and _COPYRIGHT_NOTICE.match(block[0]):
            skipped["copyright notice"] += 1
        else:
            body.append(_remove_headings(block, skipped) if has_headings else block)
    return segment_paragraphs([block for block in body if block], language)


def segment_paragraphs(text_blocks: list[list[str]], language: str) -> Iterator[str]:
    """Yield all the text of `text_blocks`, as sentences or as verses of up to four lines."""
    widths = [_get_display_width(line) for lines in text_blocks for line in lines[:-1]]
    has_short_lines = bool(widths) and median(widths) < MIN_WRAP_COLUMNS
    for lines in text_blocks:
        if _has_sentence_per_line(lines, is_only_block=len(text_blocks) == 1):
            for line in _remove_list_markers(lines):
                yield from sentencex.segment(language, line)
        elif blocks.is_capitalized_verse(lines) or (has_short_lines and _is_stanza(lines)):
            yield from map("\n".join, _split_stanza(lines))
        else:
            yield from sentencex.segment(language, " ".join(lines))


def _remove_list_markers(lines: list[str]) -> list[str]:
    is_list = sum(bool(_LIST_MARKER.match(line)) for line in lines) > len(lines) / 2
    return [_LIST_MARKER.sub("", line) for line in lines] if is_list else lines


def _is_heading(line: str) -> bool:
    if not blocks.is_title(line):
        return False
    if not blocks.ends_with_terminator(line):
        return True
    is_numbered = blocks.NUMBERED_HEADING.match(line) is not None
    return is_numbered and (blocks.is_title_case(line) or len(line.split()) <= 2)


def _remove_headings(lines: list[str], skipped: SkipCounts) -> list[str]:
    is_heading = [_is_heading(line) for line in lines]
    if sum(is_heading) > len(lines) / 2:  # a single heading, or a table of contents
        body = [line for line, is_skipped in zip(lines, is_heading, strict=True) if not is_skipped]
    else:
        body = [
            line
            for index, line in enumerate(lines)
            if not (is_heading[index] and _is_explicit_heading(line, is_first=index == 0))
        ]
    if len(body) < len(lines):
        skipped["heading"] += len(lines) - len(body)
    return body


def _is_explicit_heading(line: str, *, is_first: bool) -> bool:
    is_numbered = blocks.NUMBERED_HEADING.match(line) and not _LIST_MARKER.match(line)
    return bool(is_numbered) or (is_first and line.isupper())


def _has_sentence_per_line(lines: list[str], *, is_only_block: bool) -> bool:
    if len(lines) < 2:
        return False
    if blocks.is_sentence_list(lines) or all(map(_LIST_MARKER.match, lines)):
        return True
    if len(lines) > 2 and all(map(blocks.ends_with_terminator, lines)):
        return True
    if median(map(len, lines[:-1])) > MAX_WRAP_COLUMNS:
        lowercase_count = sum(line[0].islower() for line in lines[1:])
        return lowercase_count < len(lines) / 2 or not _is_wrapped(lines)
    min_line_count = blocks.MAX_VERSE_LINES + 1 if is_only_block else blocks.MIN_LIST_LINES
    if len(lines) < min_line_count or sum(line[-1] in ",;:，；" for line in lines) > len(lines) / 5:
        return False
    return blocks.has_capitalized_lines(lines) or not _is_wrapped(lines)


def _is_wrapped(lines: list[str]) -> bool:
    """Return whether `lines` are punctuated prose that breaks where the next word would not fit."""
    wrap_length = sorted(map(len, lines))[-1 - len(lines) // 10]
    full_line_count = sum(
        len(line) + 1 + min(len(next_line.split()[0]), 15) >= 0.85 * wrap_length
        for line, next_line in pairwise(lines)
    )
    return full_line_count >= 0.8 * (len(lines) - 1) and any(
        map(blocks.ends_with_terminator, lines)
    )


def _is_stanza(lines: list[str]) -> bool:
    return len(lines) > 1 and median(map(_get_display_width, lines)) < 2 * MIN_WRAP_COLUMNS


def _split_stanza(lines: list[str]) -> list[list[str]]:
    verses: list[list[str]] = []
    for section in blocks.split_at_pauses(lines):
        for verse in batched(section, blocks.MAX_VERSE_LINES):
            if len(verse) == 1 and verses and len(verses[-1]) < blocks.MAX_VERSE_LINES:
                verses[-1] += verse
            else:
                verses.append(list(verse))
    return verses


def _get_display_width(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(_WIDE_CHARACTER.findall(line))
