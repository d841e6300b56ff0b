"""Splitting a long line into segments for a translator, and joining their translations."""

import logging
from collections.abc import Iterable

import regex
import sentencex

from stylecap.text.tokenizer import Tokenizer
from stylecap.text.words import UNSPACED_LANGUAGES

log = logging.getLogger(__name__)

MAX_UNSPLIT_TOKENS = 48  # a longer line is translated one sentence at a time
# In order of preference: after a clause, after a word, after a grapheme cluster.
_SPLIT_PATTERNS = [*map(regex.compile, (r"[,;:]\s|[，；：、]", r"\s", r"\X"))]


def split_line(
    line: str, token_ids: list[int], tokenizer: Tokenizer, max_length: int
) -> list[list[int]]:
    """Split `line`, which `tokenizer` encodes as `token_ids`, into segments of `max_length`."""
    if len(token_ids) <= min(MAX_UNSPLIT_TOKENS, max_length):
        return [token_ids] if token_ids else []
    line_segments = []
    for sentence in sentencex.segment(tokenizer.language, line):
        segments = encode_segments(sentence, tokenizer, max_length)
        if len(segments) > 1:
            log.warning(
                "A sentence exceeds max_length=%d tokens and is translated in %d segments: %r",
                max_length,
                len(segments),
                sentence[:40],
            )
        line_segments += segments
    return line_segments


def encode_segments(sentence: str, tokenizer: Tokenizer, max_length: int) -> list[list[int]]:
    """Encode `sentence` with `tokenizer`, bisecting it until no segment exceeds `max_length`."""
    sentence = sentence.strip()
    (ids,) = tokenizer.encode([sentence])
    if len(ids) <= max_length or len(sentence) == 1:
        return [ids] if ids else []
    index = _find_split_index(sentence)
    halves = sentence[:index], sentence[index:]
    return [segment for half in halves for segment in encode_segments(half, tokenizer, max_length)]


def _find_split_index(text: str) -> int:
    """Return the preferred boundary in the middle half of `text`, nearest to its midpoint."""
    midpoint = len(text) // 2
    for pattern in _SPLIT_PATTERNS:
        offsets = (match.end() - midpoint for match in pattern.finditer(text))
        offset = min(offsets, key=abs, default=midpoint)
        if abs(offset) <= midpoint // 2:
            return midpoint + offset
    return midpoint


def join_translations(texts: Iterable[str], language: str) -> str:
    """Join the translations of a line's sentences, leaving each of `texts` unchanged.

    The separator is a space. In a `language` without spaces, it only separates ASCII characters.
    """
    pieces: list[str] = []
    for text in filter(None, texts):
        if pieces and (language not in UNSPACED_LANGUAGES or (pieces[-1][-1] + text[0]).isascii()):
            pieces.append(" ")
        pieces.append(text)
    return "".join(pieces)
