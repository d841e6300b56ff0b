"""Output files. A command replaces only a file of the kind that it writes, and never an input."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TextIO

from stylecap.errors import OutputError
from stylecap.io.atomic import write_atomically, write_text_atomically
from stylecap.io.hashing import compute_digest, compute_file_digest
from stylecap.io.paths import check_writable, get_home_directory
from stylecap.io.starter import check_outside_starter

OutputKind = Literal["captions", "report", "scores"]
"""`caption --output` in any format; the HTML report; per-image scores."""

_CAPTION_KEYS = {"image", "style", "caption"}
_SCORE_KEYS = ["image", "image_id", "style", "caption"]
# An image's path, a line for the plain caption or a style, and further indented lines.
_TEXT_BLOCKS = re.compile(r"(?:[^\n]+\.\w{3,4}\n  \S+  +\S[^\n]*\n(?:  [^\n]*\n)*+)++")
_REPORT_HEAD = re.compile(r"<!doctype html>\n(?:<[^\n]*\n){3}<title>[^\n]* · stylecap</title>\n")


def check_output_path(output: Path, inputs: Iterable[Path | str | None], kind: OutputKind) -> None:
    """Raise `OutputError` unless `output` can be written without losing a file.

    `output` may be new, empty, a stream such as /dev/stdout, or a previous output of this `kind`.
    It must not be one of `inputs`, by any name. They may include the command's other outputs.
    """
    try:
        if is_stream(output):
            return
        check_outside_starter(output)
        if output.is_dir():
            raise OutputError(f"the output path {output} is a directory. Give a file name.")
        exists = output.exists()
        for path in map(Path, filter(None, inputs)):
            if path.exists():
                is_same_file = exists and output.samefile(path)
            else:
                is_same_file = output.resolve() == path.resolve()
            if is_same_file:
                raise OutputError(
                    f"the output path {output} is one of the inputs or another output ({path}). "
                    "Give another output path."
                )
        if exists and output.stat().st_size and not _is_previous_output(output, kind):
            raise OutputError(
                f"{output} exists, and is not a {kind} file that stylecap wrote. "
                "Give another output path, or delete the file first."
            )
    except OSError as error:
        raise OutputError(f"cannot write to {output}: {error.strerror}") from error
    check_writable(output.resolve().parent)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a device, a pipe or an open descriptor, such as /dev/stdout."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", os.fspath(path))
    return bool(is_descriptor) or (path.exists() and not (path.is_file() or path.is_dir()))


@contextmanager
def open_output(output: Path) -> Iterator[TextIO]:
    """Open `output` for UTF-8 text. A file is replaced atomically, if the block does not raise."""
    if is_stream(output):
        with output.open("a", encoding="utf-8", errors="backslashreplace") as stream:
            yield stream
        return
    with (
        write_atomically(output.resolve()) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield file


def record_output(output: Path) -> None:
    """Record the checksum of `output`, so that a later `caption` command may replace it.

    Its content is not always enough: a single caption looks like any other line of text.
    """
    if not is_stream(output) and not _is_previous_output(output, "captions"):
        with suppress(OutputError):  # without a writable home directory, that command fails
            write_text_atomically(_get_record_path(output), compute_file_digest(output))


def _get_record_path(output: Path) -> Path:
    return get_home_directory() / "outputs" / compute_digest(os.fsencode(output.resolve()))


def _is_previous_output(output: Path, kind: OutputKind) -> bool:
    with suppress(OutputError, FileNotFoundError):
        if kind == "captions":
            recorded_digest = _get_record_path(output).read_text()
            if recorded_digest == compute_file_digest(output):
                return True
    try:
        with output.open(encoding="utf-8") as file:
            return _RECOGNIZERS[kind](file)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return False


def _is_caption_output(file: TextIO) -> bool:
    first_line = file.readline()
    file.seek(0)
    if first_line.startswith('{"image": '):
        return all(
            json.loads(line).keys() - {"pivot", "warnings", "confidence", "candidates"}
            == _CAPTION_KEYS
            for line in file
        )
    if first_line.startswith('[{"image_id": ') or first_line == "[]\n":
        # References have the same keys, but several captions for an image.
        captions = {entry["image_id"]: entry["caption"] for entry in json.loads(first_line)}
        entries = [{"image_id": key, "caption": caption} for key, caption in captions.items()]
        return file.read() == json.dumps(entries, ensure_ascii=False) + "\n"
    return bool(_TEXT_BLOCKS.fullmatch(file.read()))


def _is_report(file: TextIO) -> bool:
    return bool(_REPORT_HEAD.match(file.read(4096)))


def _is_score_output(file: TextIO) -> bool:
    return all(
        list(row)[: len(_SCORE_KEYS)] == _SCORE_KEYS and len(row) > len(_SCORE_KEYS)
        for row in map(json.loads, file)
    )


_RECOGNIZERS: dict[OutputKind, Callable[[TextIO], bool]] = {
    "captions": _is_caption_output,
    "report": _is_report,
    "scores": _is_score_output,
}
