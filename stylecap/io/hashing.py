"""Content digests and file signatures, which are the keys of caches and checkpoints."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import xxhash
from pydantic_core import to_jsonable_python

from stylecap.io.files import list_files


def compute_digest(*parts: object) -> str:
    """Return a machine-independent 128-bit hex digest of `parts`, which are bytes or JSON-like."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=to_jsonable_python).encode()
        hasher.update(len(part).to_bytes(8))
        hasher.update(part)
    return hasher.hexdigest()


def compute_file_digest(path: Path) -> str:
    """Return `compute_digest(path.read_bytes())`, in constant memory."""
    with path.open("rb") as file:
        hasher = xxhash.xxh3_128(os.fstat(file.fileno()).st_size.to_bytes(8))
        while block := file.read(2**20):
            hasher.update(block)
    return hasher.hexdigest()


def get_file_signatures(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return the path, size and change time of each of `paths`, and of every entry under them."""
    stats: dict[str, os.stat_result] = {}
    for root in (path.resolve() for path in paths):
        entries = [root, *sorted(root.rglob("*"), key=str)]
        if any(entry.is_symlink() for entry in entries):  # which `rglob` does not follow
            entries += list_files(root, None)
        stats |= {str(entry): entry.stat() for entry in entries if entry.exists()}
    return [(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()]
