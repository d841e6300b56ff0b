"""Classify blocks of plain text. A block is a list of consecutive non-blank lines."""

from collections.abc import Iterator
from itertools import groupby

import regex

from stylecap.text.words import SENTENCE_TERMINATORS

MAX_VERSE_LINES = 4
MIN_LIST_LINES = 12
MAX_TITLE_CHARACTERS = 80

NUMBERED_HEADING = regex.compile(
    r"(?i:chapter|part|book|volume|canto|act|scene) (?:\d+|[IVXLC]+|\p{Lu}\p{L}+)\b"
    r"|(?i:(?:table of )?contents)\W*$|#+ |[IVXLC]+\.(?: |$)|\d+\.(?: |$)"
    r"|.*(?:\.{4,}|\s{3,})\s*\d+$"
)
_LONG_WORD = regex.compile(r"\p{L}{4,}")
_CAPITAL_FIRST = regex.compile(r"\W*\p{Lu}")
_FINAL_TERMINATOR = regex.compile(rf"(?r)[{SENTENCE_TERMINATORS}][\"')]*$")
_FINAL_PAUSE = regex.compile(rf"(?r)[{SENTENCE_TERMINATORS};:；][\"')—]*$")


def split_blocks(text: str) -> list[list[str]]:
    """Split `text` at blank lines into blocks of stripped lines."""
    lines = map(str.strip, text.split("\n"))
    return [list(block) for is_filled, block in groupby(lines, bool) if is_filled]


def ends_with_terminator(line: str) -> bool:
    """Return whether `line` ends in sentence-final punctuation."""
    return _FINAL_TERMINATOR.match(line) is not None


def is_title_case(line: str) -> bool:
    """Return whether `line` is in upper case, or capitalizes all of its two or more long words."""
    words = _LONG_WORD.findall(line)
    return line.isupper() or (len(words) > 1 and all(word[0].isupper() for word in words))


def is_title(line: str) -> bool:
    """Return whether `line` has the form of a title: short, and numbered or in title case."""
    return len(line) < MAX_TITLE_CHARACTERS and (
        is_title_case(line) or NUMBERED_HEADING.match(line) is not None
    )


def is_table_of_contents(lines: list[str]) -> bool:
    """Return whether most of two or more `lines` are titles."""
    return len(lines) > 1 and sum(map(is_title, lines)) > len(lines) / 2


def is_sentence_list(lines: list[str]) -> bool:
    """Return whether `lines` are many, and mostly terminated or too ragged to be wrapped."""
    if len(lines) < MIN_LIST_LINES:
        return False
    if sum(map(ends_with_terminator, lines)) / len(lines) > 0.7:
        return True
    lengths = sorted(map(len, lines))
    is_ragged = lengths[len(lines) // 4] < 0.75 * lengths[-len(lines) // 10]
    punctuated_fraction = sum(not line[-1].isalnum() for line in lines) / len(lines)
    return is_ragged and punctuated_fraction < 0.2 and not is_table_of_contents(lines)


def has_capitalized_lines(lines: list[str]) -> bool:
    """Return whether most `lines` after the first start with a capital, unlike wrapped prose."""
    return sum(bool(_CAPITAL_FIRST.match(line)) for line in lines[1:]) >= 0.75 * (len(lines) - 1)


def is_capitalized_verse(lines: list[str]) -> bool:
    """Return whether `lines` are verse in which each line starts with a capital."""
    if len(lines) < 2 or max(map(len, lines)) > 90:
        return False
    is_wrapped_prose = len(lines) <= 3 and min(map(len, lines[:-1])) > 58
    return not is_wrapped_prose and has_capitalized_lines(lines)


def split_at_pauses(lines: list[str]) -> Iterator[list[str]]:
    """Split the verse `lines` after each pause that follows two or more lines."""
    verse: list[str] = []
    for line in lines:
        verse.append(line)
        if len(verse) > 1 and _FINAL_PAUSE.match(line):
            yield verse
            verse = []
    if verse:
        yield verse
