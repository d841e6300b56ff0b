"""Apply one `encoding` to a command that reads several files, some of which may be UTF-8."""

from dataclasses import replace
from pathlib import Path

from stylecap.data.readers.encoding_detection import is_ascii_text, is_mostly_utf8
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.text import read_blocks


def get_file_options(path: Path, options: ReadOptions) -> ReadOptions:
    """Return `options`, with UTF-8 as the encoding if the file `path` is ASCII or UTF-8."""
    if options.encoding and path.is_file():
        block = next((block for block in read_blocks(path) if not is_ascii_text(block)), None)
        if block is None or is_mostly_utf8(block):
            return replace(options, encoding="utf-8")
    return options
