"""Writes that never expose an incomplete file or directory to a reader."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PREFIX = r"\.[0-9a-f]{12}\."
"""A regular expression for the prefix that `write_atomically` gives to a temporary name."""


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, which then replaces `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name}")
    try:
        yield temporary_path
        if temporary_path.is_dir() and target.is_dir():
            # A rename cannot replace a non-empty directory, so the old one is renamed first.
            backup_path = target.rename(temporary_path.with_name(f"{temporary_path.name}.earlier"))
            temporary_path.rename(target)
            shutil.rmtree(backup_path)
        else:
            temporary_path.replace(target)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(target: Path, text: str) -> None:
    """Replace the file `target` by `text` in UTF-8, with no newline translation."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_bytes(text.encode())


@contextmanager
def write_with_commit_marker(directory: Path, commit_marker: str) -> Iterator[Path]:
    """Yield a temporary path for a directory, whose files are then moved into `directory`.

    The file named `commit_marker` is moved last. Other files in `directory` are preserved.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_parent:
        source = Path(temporary_parent, directory.name)
        yield source
        files = [path for path in source.rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda path: path == source / commit_marker):
            target = directory / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
