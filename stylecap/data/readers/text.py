"""Decode text files, optionally gzipped, in a detected or explicit encoding."""

import codecs
import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from stylecap.data.readers.encoding_detection import detect_encoding, find_utf8_line, is_ascii_text
from stylecap.errors import ConfigError, DataError

MAX_TEXT_BYTES = 2**30
MAX_LINE_LENGTH = 10**6
BLOCK_BYTES = 2**20


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read `path` whole, in NFC with `\\n` line endings. `encoding=None` detects the encoding."""
    blocks = read_blocks(path, is_limited=True)
    return normalize_text("".join(decode_blocks(blocks, path, encoding)))


def normalize_text(text: str) -> str:
    """Return `text` in NFC with `\\n` line endings."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_head(path: Path, encoding: str | None = None) -> str:
    """Decode about the first `BLOCK_BYTES` of `path` with `encoding`, for format detection."""
    return next(decode_blocks(read_blocks(path), path, encoding), "")


def read_head_lines(path: Path, encoding: str | None, max_count: int) -> list[str]:
    """Return up to `max_count` lines of `read_head`, which may be longer than `MAX_LINE_LENGTH`."""
    return re.split("\r\n?|\n", read_head(path, encoding), maxsplit=max_count)[:max_count]


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Stream the lines of `path`, without terminators. `encoding=None` detects the encoding.

    U+2028 and a lone `\\r` in a file that uses `\\n` end no line, so parallel files stay aligned.
    """
    terminator, partial_line, line_count = "", "", 0
    for text in decode_blocks(read_blocks(path), path, encoding):
        terminator = terminator or ("\r" if "\r" in text and "\n" not in text else "\n")
        lines = (partial_line + text).split(terminator)
        if max(map(len, lines)) > MAX_LINE_LENGTH:
            index = next(index for index, line in enumerate(lines) if len(line) > MAX_LINE_LENGTH)
            raise DataError(
                f"{path}, line {line_count + index + 1}: over the limit of a million characters."
            )
        partial_line = lines.pop()
        line_count += len(lines)
        yield from [line.rstrip("\r\n") for line in lines]
    if partial_line:
        yield partial_line.rstrip("\r\n")


def read_blocks(path: Path, is_limited: bool = False) -> Iterator[bytes]:
    """Stream the decompressed bytes of `path`; with `is_limited`, at most `MAX_TEXT_BYTES`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            file_size, byte_count = path.stat().st_size, 0
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                byte_count += len(block)
                if is_limited and max(file_size, byte_count) > MAX_TEXT_BYTES:
                    raise DataError(f"{path} is over the limit of 1 GiB for a text file. Split it.")
                yield block
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {path}: {reason}.") from error


def decode_blocks(blocks: Iterable[bytes], path: Path, encoding: str | None) -> Iterator[str]:
    """Decode the `blocks` of `path` strictly; an invalid byte is an error with its line number.

    With `encoding=None`, detection waits for the first block that is not ASCII.
    """
    decoder, line_number, is_explicit = None, 1, encoding is not None
    try:
        for block in blocks:
            if decoder is None and (encoding or not is_ascii_text(block)):
                encoding = get_codec_name(encoding or detect_encoding(block, path))
                decoder = codecs.getincrementaldecoder(encoding)()
            is_detected_legacy = not is_explicit and encoding and not encoding.startswith("utf")
            if is_detected_legacy and (index := find_utf8_line(block)) is not None:
                raise DataError(
                    f"{path} mixes encodings: line {line_number + index} is UTF-8, and others are "
                    f"{encoding}. Save it as UTF-8, or name one encoding with `encoding`."
                )
            text = decoder.decode(block) if decoder else block.decode("ascii")
            yield text
            line_number += text.count("\n") or text.count("\r")
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        prefix = error.object[: error.start].decode(encoding or "ascii", "replace")
        line_number += prefix.count("\n") or prefix.count("\r")
        raise DataError(
            f"{path}, line {line_number}: byte 0x{error.object[error.start]:02x} is not valid "
            f"{error.encoding}. Correct that line, or name the file's encoding with `encoding`."
        ) from error


def get_codec_name(encoding: str) -> str:
    """Return the codec that decodes `encoding`; an unknown name raises `ConfigError`."""
    try:
        "a".encode(encoding)  # unlike codecs.lookup, rejects binary codecs such as base64
    except (LookupError, ValueError) as error:
        raise ConfigError(
            f"unknown `encoding` {encoding!r}. Use a codec name such as utf-8, cp1250 or gb18030."
        ) from error
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name
