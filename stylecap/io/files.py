"""Listing the files under a directory."""

import os
from collections import Counter, deque
from collections.abc import Collection
from pathlib import Path


def list_files(
    directory: Path, suffixes: Collection[str] | None, skipped: Counter[str] | None = None
) -> list[Path]:
    """Return the files under `directory`, at any depth, sorted by their path components.

    `suffixes` are in lower case; None accepts every file. Each entry that is left out is counted
    in `skipped`, by reason. Symbolic links are followed, and each directory is listed once: under
    its real path if that is inside `directory`. A link to a file is listed under its own name,
    since that is the name by which a caption file refers to it.
    """
    if not directory.is_dir():
        return []
    skipped = Counter() if skipped is None else skipped
    files: list[Path] = []
    # A link to an ancestor of `directory` is a cycle too.
    visited = {_get_file_id(ancestor) for ancestor in directory.resolve().parents}
    pending = deque([directory])
    while pending:
        parent = pending.popleft()
        try:
            if (file_id := _get_file_id(parent)) in visited:
                skipped["repeated directory"] += 1
                continue
            visited.add(file_id)
            entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
        except OSError:
            skipped["unreadable directory"] += 1
            continue
        for entry in entries:
            path = parent / entry.name
            if reason := _get_skip_reason(entry, path, suffixes):
                skipped[reason] += 1
            elif entry.is_file():
                files.append(path)
            elif entry.is_symlink():
                pending.append(path)  # after every real directory
            else:
                pending.appendleft(path)
    return sorted(files, key=lambda path: os.path.normcase(path).split(os.sep))  # noqa: PTH206


def _get_skip_reason(
    entry: os.DirEntry[str], path: Path, suffixes: Collection[str] | None
) -> str | None:
    if entry.name.startswith("."):
        return "hidden file or directory"
    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (Path.exists can raise)
        return "dangling symbolic link"
    if entry.is_dir() or (
        entry.is_file() and (suffixes is None or path.suffix.lower() in suffixes)
    ):
        return None
    return "unsupported file type"


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
