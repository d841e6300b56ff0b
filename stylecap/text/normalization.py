"""Whitespace normalization and detokenization: spacing, capitals and final punctuation."""

import re
import unicodedata
from collections.abc import Sequence

import regex

from stylecap.text.words import (
    ENGLISH_NON_FINAL_WORDS,
    SENTENCE_TERMINATORS,
    UNSPACED_CHARACTERS,
    UNSPACED_LANGUAGES,
    split_words,
)

# (substring, pattern, replacement). A pattern runs only if the faster substring test passes.
_SPACING_RULES = [
    ("", re.compile(r"[^\S\n]{2,}|[^\S\n ]"), " "),
    ("\n", re.compile(r" ?\n\s*"), "\n"),
    (" ", re.compile(r" (?=[.,;:!?)]|'(?:s|d|m|ll|re|ve)\b|n't\b)"), ""),
    ("( ", re.compile(r"\( "), "("),
    (" - ", regex.compile(r"(?<=\w) - (?=\w)"), "-"),
]
_CJK_CHARACTER = rf"[{UNSPACED_CHARACTERS}，。！？；：、]"
_SPACE_NEXT_TO_CJK = regex.compile(rf" (?={_CJK_CHARACTER})|(?<={_CJK_CHARACTER}) ")
_LOWERCASE_SENTENCE_START = regex.compile(r"(?:^|(?<!\b\w)[.!?]\s|\n)\W*?\K\p{Ll}")
_LOWERCASE_I = regex.compile(r"\bi\b")
_SENTENCE_END = regex.compile(rf"[{SENTENCE_TERMINATORS}][\"')”»]?$")
# All whitespace but the no-break and thin spaces.
_COLLAPSIBLE_SPACE = r"[\s\x1c-\x1f]--[\u00a0\u2007\u2009\u202f]"


def normalize_typography(text: str, language: str) -> str:
    """Detokenize and capitalize `text`: `a dog 's ball , red` becomes `A dog's ball, red`."""
    for substring, pattern, replacement in _SPACING_RULES:
        text = pattern.sub(replacement, text) if substring in text else text
    text = text if text.isascii() else _SPACE_NEXT_TO_CJK.sub("", text)
    text = _LOWERCASE_SENTENCE_START.sub(lambda letter: letter[0].upper(), text.strip())
    return _LOWERCASE_I.sub("I", text) if language == "en" else text


def format_sentence(text: str, language: str) -> str:
    """Return `normalize_typography(text, language)`, with a period if it has no terminator."""
    text = normalize_typography(text, language)
    if text and not _SENTENCE_END.search(text):
        text = text.rstrip(" ,;:-—，；：、") + ("。" if language in UNSPACED_LANGUAGES else ".")
    return text


def is_complete_sentence(text: str, language: str) -> bool:
    """Return whether `text` ends in a terminator, after a word that can end a sentence."""
    words = split_words(text, language)
    if not words or (language == "en" and words[-1] in ENGLISH_NON_FINAL_WORDS):
        return False
    return _SENTENCE_END.search(text) is not None


def normalize_sentences(
    texts: Sequence[str], language: str, *, preserve_spacing: bool = False
) -> list[str]:
    """Return `texts` in NFC, each on one line, with runs of whitespace collapsed to one space.

    By default, spaces next to CJK characters are removed if `language` is written without spaces.
    `preserve_spacing` keeps them, and typographic spaces too: a model can only generate the
    spacing that its training targets have.
    """
    if preserve_spacing:
        ideographic_space = r"--\u3000" if language in UNSPACED_LANGUAGES else ""
        whitespace = regex.compile(f"[{_COLLAPSIBLE_SPACE}{ideographic_space}]+", regex.V1)
        return [unicodedata.normalize("NFC", whitespace.sub(" ", text).strip()) for text in texts]
    joined = unicodedata.normalize("NFC", "\n".join([" ".join(text.split()) for text in texts]))
    if language in UNSPACED_LANGUAGES:
        joined = _SPACE_NEXT_TO_CJK.sub("", joined)
    return joined.split("\n") if texts else []
