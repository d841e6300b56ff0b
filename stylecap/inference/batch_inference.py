"""Captioning of many image files, with a partial output file from which a job can resume."""

import json
import logging
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stylecap.artifacts.serialization import compute_model_version
from stylecap.config import Precision
from stylecap.config.caption_options import CaptionOptions
from stylecap.errors import OutputError, UserError
from stylecap.inference.captioner import Captioner
from stylecap.inference.loading import load_cached_captioner
from stylecap.io.hashing import compute_digest, get_file_signatures
from stylecap.io.locks import lock_path

log = logging.getLogger(__name__)

# A header line, followed by a record or by the end of the file.
_PARTIAL_FILE_START = re.compile(rb"[0-9a-f]{32}\n(\[|\Z)")


class CaptionRecord(NamedTuple):
    """One caption of an image. Partial output files store these fields in this order."""

    style: str
    caption: str
    pivot: str
    confidence: float | None = None
    """None only in a partial file of format 1."""
    alternatives: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def candidates(self) -> list[str]:
        """The caption, followed by its alternatives."""
        return [self.caption, *self.alternatives]


ImageResult = list[CaptionRecord] | UserError
"""An image's caption in each style, or the error of reading it."""

ImageCaptioningFunction = Callable[[Sequence[Path]], Generator[ImageResult]]
"""A function that yields the result of each image path, in order."""


@dataclass(frozen=True)
class CaptionJob:
    """The model, styles and options to caption with. It holds no weights, so it pickles fast."""

    model_directory: Path
    precision: Precision
    style_specs: tuple[str, ...]
    options: CaptionOptions = field(default_factory=CaptionOptions)

    def load_captioner(self) -> Captioner:
        """Return the captioner, which each process loads only once."""
        return load_cached_captioner(self.model_directory, self.precision)

    def caption_images(self, paths: Sequence[Path]) -> Generator[ImageResult]:
        """Yield the result of each of `paths`, in order, computed in this process."""
        for result in self.load_captioner().stream(paths, self.style_specs, **dict(self.options)):
            if isinstance(result, UserError):
                yield result
            else:
                yield [
                    CaptionRecord(
                        text.style,
                        str(text),
                        text.pivot,
                        text.confidence,
                        text.candidates[1:],
                        text.warnings,
                    )
                    for text in result
                ]


class PartialOutput:
    """The append-only file `OUTPUT.partial`, which holds the captions completed so far.

    Its first line is a digest of the job's model, styles and options. Each further line is the
    JSON array `[image_key, records]`.
    """

    def __init__(self, output: Path, job: CaptionJob) -> None:
        self.path = output.with_name(f"{output.name}.partial")
        model_version = compute_model_version(job.model_directory)
        options = job.options.model_dump(exclude_defaults=True).items()
        header = compute_digest(model_version, job.style_specs, job.precision, *options)
        content = self._read_content(header)
        complete_lines = content.split(b"\n")[:-1]
        if complete_lines and complete_lines[0] != header.encode():
            raise OutputError(
                f"{self.path} was started with another model, style, precision or options. "
                "Use the same ones to resume, or delete it to start from scratch."
            )
        self._records_by_key = self._parse_records(complete_lines[1:])
        self.is_empty = not self._records_by_key
        self._file = self.path.open("ab")
        self._file.truncate(content.rfind(b"\n") + 1)  # a killed process can leave half a line
        if complete_lines:
            log.info("Resuming from %s, which has %d images.", self.path, len(self._records_by_key))
        else:
            self._write_line(header)

    def get_records(self, image_path: Path) -> list[CaptionRecord] | None:
        """Return the captions that an earlier run stored for `image_path`, if it is unchanged."""
        if not self._records_by_key:
            return None
        return self._records_by_key.get(_compute_image_key(image_path))

    def add_records(self, image_path: Path, records: list[CaptionRecord]) -> None:
        """Append the `records` of `image_path` to the file, and flush it."""
        self._write_line(json.dumps([_compute_image_key(image_path), records]))
        self.is_empty = False

    def close(self) -> None:
        """Close the file, without deleting it."""
        self._file.close()

    def _read_content(self, header: str) -> bytes:
        """Return the file's content, if any. Raise `OutputError` if stylecap did not write it."""
        if not self.path.exists(follow_symlinks=False):
            return b""
        if self.path.is_file() and not self.path.is_symlink():
            content = self.path.read_bytes()
            if _PARTIAL_FILE_START.match(content) or header.encode().startswith(content):
                return content
        raise OutputError(
            f"{self.path} exists, and is not a progress file that stylecap wrote. "
            "Move it, or give another `output`."
        )

    def _parse_records(self, lines: list[bytes]) -> dict[str, list[CaptionRecord]]:
        try:
            return {
                image_key: [CaptionRecord(*fields) for fields in records]
                for image_key, records in map(json.loads, lines)
            }
        except (ValueError, TypeError) as error:
            message = f"{self.path} is corrupt. Delete it to start from scratch."
            raise OutputError(message) from error

    def _write_line(self, line: str) -> None:
        self._file.write(f"{line}\n".encode())
        self._file.flush()


@contextmanager
def open_partial_output(output: Path, job: CaptionJob) -> Iterator[PartialOutput]:
    """Lock `output`, and yield its partial file for `job`.

    The file is deleted on exit, unless the block raises and the file has captions to resume from.
    """
    with lock_path(output, f"another run is writing to {output}."):
        partial_output = PartialOutput(output, job)
        try:
            with closing(partial_output):
                yield partial_output
        except BaseException:
            if partial_output.is_empty:
                partial_output.path.unlink()
            raise
        partial_output.path.unlink()


def iterate_results(
    caption_images: ImageCaptioningFunction,
    paths: Sequence[Path],
    partial_output: PartialOutput | None,
) -> Iterator[ImageResult]:
    """Yield the result of each of `paths`, in order.

    Only the images that `partial_output` lacks go to `caption_images`, and are then added to it.
    """
    stored = [partial_output.get_records(path) if partial_output else None for path in paths]
    pending_paths = [path for path, records in zip(paths, stored, strict=True) if not records]
    with closing(caption_images(pending_paths)) as new_results:
        for path, stored_records in zip(paths, stored, strict=True):
            if stored_records:
                yield stored_records
                continue
            result = next(new_results)
            if partial_output and not isinstance(result, UserError):
                partial_output.add_records(path, result)
            yield result


def _compute_image_key(path: Path) -> str:
    """Return a digest of the file's path, size and change time."""
    return compute_digest(get_file_signatures([path]))
