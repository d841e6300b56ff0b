"""Memoization on disk: each cache entry is computed once, and verified before every reuse."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from pydantic import TypeAdapter

from stylecap.io.atomic import write_atomically, write_with_commit_marker
from stylecap.io.cache_integrity import verify_entry, write_checksum
from stylecap.io.locks import lock_path
from stylecap.io.paths import get_home_directory

log = logging.getLogger(__name__)

JSON_CACHE_VERSION = 1
"""Increment it when the same key would give another value, such as other token ids."""


def load_or_compute(
    path: Path,
    write: Callable[[Path], object],
    *,
    use_lock: bool = False,
    commit_marker: str | None = None,
) -> Path:
    """Return the cache entry `path`, after calling `write` to create it if absent or corrupt.

    `write` creates a file or a directory at the temporary path that it is given. With `use_lock`,
    concurrent callers wait for the first one instead of each computing the entry. `commit_marker`
    is for a directory that can exist without its entry, since eviction leaves foreign files in it:
    the entry is present only if the directory has a file of that name.
    """
    with lock_path(path) if use_lock else nullcontext():
        if (path / commit_marker if commit_marker else path).exists():
            if path.is_dir() or verify_entry(path):
                return path
            log.warning("Rebuilding the corrupt cache entry %s.", path)
        with (
            write_with_commit_marker(path, commit_marker)
            if commit_marker
            else write_atomically(path)
        ) as temporary_path:
            write(temporary_path)
        if path.is_file():
            write_checksum(path)
    return path


def load_or_compute_json[Value](
    key: str, value_type: type[Value], compute: Callable[[], Value]
) -> Value:
    """Return the value that is cached as JSON under `key`, after calling `compute` if absent."""
    adapter = TypeAdapter(value_type)
    path = load_or_compute(
        get_json_cache_path(key),
        lambda temporary_path: temporary_path.write_bytes(adapter.dump_json(compute())),
    )
    return adapter.validate_json(path.read_bytes())


def get_json_cache_path(key: str) -> Path:
    """Return the file in which `load_or_compute_json` stores the value of `key`."""
    return get_home_directory() / "pairs" / f"{key}-{JSON_CACHE_VERSION}.json"
