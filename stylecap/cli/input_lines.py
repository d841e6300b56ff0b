"""The input of the commands that print one line for each line: a file, or standard input."""

import codecs
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.errors import DataError


@contextmanager
def open_input_lines(
    file: Path | None, options: ReadOptions, language: str
) -> Iterator[Iterable[str]]:
    """Yield the lines in `language` of `file` or of standard input, then log what was skipped."""
    from stylecap.data.readers.parallel import read_sentences, read_text_column

    skip_counts = SkipCounts()
    if not file and options.text_column:
        yield _read_stdin_column(options, skip_counts)
    elif not file:
        yield _read_stdin(options.encoding)
    elif options.text_column:
        yield read_text_column(file, options, skip_counts)
    else:
        yield read_sentences(file, options, skip_counts, language)
    log_skip_counts(file or "standard input", skip_counts)


def _read_stdin(encoding: str | None) -> Iterator[str]:
    """Yield each line of standard input as soon as it arrives."""
    partial_line = ""
    try:
        for text in codecs.iterdecode(sys.stdin.buffer, encoding or "utf-8"):
            *lines, partial_line = (partial_line + text).split("\n")
            yield from (line.removeprefix("\ufeff").rstrip("\r") for line in lines)
    except UnicodeError as error:
        raise DataError(
            f"standard input is not valid {encoding or 'UTF-8'}. Set its encoding with --encoding."
        ) from error
    if partial_line:
        yield partial_line.removeprefix("\ufeff")


def _read_stdin_column(options: ReadOptions, skip_counts: SkipCounts) -> Iterator[str]:
    """Spool standard input to a file, because detecting a table's format reads it twice."""
    from stylecap.data.readers.parallel import read_text_column

    with TemporaryDirectory() as directory:
        with (path := Path(directory, "stdin")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield from read_text_column(path, options, skip_counts)
