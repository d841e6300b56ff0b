"""Detect the encoding of a sample of bytes, and reject a sample that is ambiguous."""

import codecs
import re
from functools import lru_cache
from pathlib import Path

from stylecap.errors import DataError

DEFAULT_CODE_PAGE = "cp1252"
MIN_EVIDENCE_BYTES = 3
"""With fewer non-ASCII bytes, chardet's ranking is arbitrary."""
SMALL_SAMPLE_BYTES = 20
"""With fewer non-ASCII bytes, the best candidate must beat all others, not only the default."""
MIN_CONFIDENCE_RATIO = 1.1

_ASCII_BYTES = bytes(range(128))
# The non-ASCII characters of Western European text, in the contexts where they occur. Another code
# page read as Windows-1252 puts them elsewhere: `Gdañsk`, `Maèka`, `Ma³y`, `M„dchen`.
_WESTERN_CHARACTER = re.compile(
    r"""
    (?<![À-ÿ]{2}) [áâäåçéëíîïóôöúü] | \b[ÄÅÆÇÉÖØÜ] | \Bß | [àèìòù]\b | ñ(?=[aeiouáéíóú])
    | õ(?=e[ms]?\b) | û(?=[lrt]|\b) | æ(?=[b-df-hj-np-tv-z])
    | ã(?=[oe]) | è(?=[b-df-hj-np-tv-z]+[es]) | ê(?=[lmnptv]) | (?<![aeiou])ø(?![aeiouí])
    | [‘’´…–—\xa0] | (?<![^\W\d])[“„«¡•] | [”“»°€£©®™×¼½¾](?![a-z]) | (?<=[m\d])[²³]\b
    """,
    re.VERBOSE,
)
# Short text in a legacy encoding can be valid UTF-8 by chance, but not with one of these.
_UTF8_EVIDENCE = re.compile(
    r"[a-z][\xa0-\u024f\u2010-\u20ac]|[\xa0-\u024f\u2010-\u20ac] ?[a-z]"
    r"|[\u0800-\ud7a3]{2}|(?:[^\x00-\x7f] ?){8}"
)


def detect_encoding(sample: bytes, path: Path) -> str:
    """Return the codec name for `sample`, which was read from `path`."""
    if is_mostly_utf8(sample):
        return "utf-8"
    candidates = _rank_encodings(sample)
    if not candidates:
        raise DataError(f"{path} is not text in a known encoding. Name it with `encoding`.")
    (best_encoding, best_confidence), *_ = candidates
    if sample.isascii() or is_wide_unicode(sample):
        return best_encoding

    sample = _select_non_ascii_lines(sample)
    non_ascii_bytes = sample.translate(None, _ASCII_BYTES)
    best_text = sample.decode(best_encoding, "replace")
    default_text = sample.decode(DEFAULT_CODE_PAGE, "replace")
    is_western = _WESTERN_CHARACTER.sub("", default_text).isascii()
    if is_western and len(set(non_ascii_bytes)) < MIN_EVIDENCE_BYTES:
        return DEFAULT_CODE_PAGE
    if len(non_ascii_bytes) >= MIN_EVIDENCE_BYTES:
        if best_text == default_text:
            return DEFAULT_CODE_PAGE
        is_small = len(non_ascii_bytes) < SMALL_SAMPLE_BYTES
        alternative_confidences = (
            confidence
            for encoding, confidence in candidates
            if (text := sample.decode(encoding, "replace")) != best_text
            and (is_small or text == default_text)
        )
        if best_confidence > MIN_CONFIDENCE_RATIO * next(alternative_confidences, 0):
            return best_encoding
    if is_western:
        return DEFAULT_CODE_PAGE
    readings = " or ".join(
        f"{_format_excerpt(sample, encoding)!r} in {encoding}"
        for encoding in dict.fromkeys([codecs.lookup(best_encoding).name, DEFAULT_CODE_PAGE])
    )
    raise DataError(
        f"{path} is not UTF-8, and has too little non-ASCII text to identify its encoding (it "
        f"reads {readings}). Name the encoding with `encoding`, or save the file as UTF-8."
    )


def is_mostly_utf8(sample: bytes) -> bool:
    """Return whether `sample` has at least as many multibyte UTF-8 characters as invalid bytes.

    A detector reports UTF-8 with one corrupt byte as a code page, which garbles every other line.
    """
    if sample.isascii() or is_wide_unicode(sample):
        return False
    text = sample.decode("utf-8", "ignore")
    invalid_count = len(sample) - len(text.encode())
    return not invalid_count or len(text) - len(text.encode("ascii", "ignore")) >= invalid_count


def is_wide_unicode(sample: bytes) -> bool:
    """Return whether `sample` has the byte order mark or the zero bytes of UTF-16 or UTF-32."""
    return sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in sample


def is_ascii_text(sample: bytes) -> bool:
    """Return whether `sample` is ASCII, and not UTF-16, UTF-32 or ISO-2022 in 7-bit bytes."""
    return sample.isascii() and b"\0" not in sample and b"\x1b$" not in sample


def find_utf8_line(sample: bytes) -> int | None:
    """Return the index of the first line of `sample` that is non-ASCII text in UTF-8, if any."""
    for index, line in enumerate(sample.splitlines()):
        text = line.decode("utf-8", "replace")
        if not text.isascii() and "\ufffd" not in text and _UTF8_EVIDENCE.search(text):
            return index
    return None


@lru_cache(maxsize=8)  # format detection opens a file several times
def _rank_encodings(sample: bytes) -> list[tuple[str, float]]:
    """Return chardet's candidates for `sample` with their confidences, in descending order."""
    import chardet  # slow to import, and not needed for UTF-8

    if not (sample.isascii() or is_wide_unicode(sample)):
        sample = _select_non_ascii_lines(sample)
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        prefer_superset=True,
        no_match_encoding=None,
    )
    return [(result["encoding"], result["confidence"]) for result in results if result["encoding"]]


def _select_non_ascii_lines(sample: bytes) -> bytes:
    # Many ASCII lines would make chardet report any code page as Windows-1252.
    return b"\n".join(line for line in sample.splitlines() if not line.isascii())


def _format_excerpt(sample: bytes, encoding: str) -> str:
    words = sample.decode(encoding, "replace").split()
    return " ".join([word[:20] for word in words if not word.isascii()][:3])
