"""The size limit of the caches under STYLECAP_HOME, and the cache of downloaded models.

Every cache entry can be computed or downloaded again.
"""

import logging
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from stylecap.errors import ConfigError
from stylecap.io.cache_entries import (
    DIGEST_PATTERN,
    DIRECTORY_CACHES,
    TEXT_CACHES,
    delete_cache_entry,
    list_cache_entries,
)
from stylecap.io.cache_files import load_or_compute
from stylecap.io.locks import lock_path
from stylecap.io.paths import MANIFEST_FILE, create_home_directory, get_home_directory

log = logging.getLogger(__name__)

SIZE_LIMIT_VARIABLE = "STYLECAP_CACHE_GB"
DEFAULT_SIZE_LIMIT_GB = 20
MIN_RETENTION_SECONDS = 7 * 24 * 3600


@contextmanager
def lock_caches() -> Iterator[None]:
    """Hold a shared lock that prevents eviction. If no process holds it yet, evict first."""
    for cache_name in (*DIRECTORY_CACHES, *TEXT_CACHES):
        if (directory := get_home_directory() / cache_name).exists():
            create_home_directory(directory)
    # The shared lock is a directory with one exclusive lock for each holder.
    lock_directory = get_home_directory() / "locks" / "users"
    lock = filelock.FileLock(lock_directory / uuid.uuid4().hex)
    with lock_path(lock_directory):
        lock_files = [
            path for path in lock_directory.glob("*") if re.fullmatch(DIGEST_PATTERN, path.name)
        ]
        if not any(map(_is_lock_held, lock_files)):
            _evict_entries(_get_size_limit_bytes())
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def get_or_download(key: str, download: Callable[[Path], object]) -> Path:
    """Return the local directory of the remote model `key`. `download` creates it if absent."""

    def download_without_eviction(directory: Path) -> None:
        with lock_caches():
            download(directory)

    create_home_directory(cache_directory := get_home_directory() / "registry")
    return load_or_compute(
        cache_directory / key, download_without_eviction, use_lock=True, commit_marker=MANIFEST_FILE
    )


def _is_lock_held(lock_file: Path) -> bool:
    """Return whether a process holds `lock_file`. A stale one is deleted."""
    try:
        filelock.FileLock(lock_file, blocking=False).acquire().lock.release()
    except filelock.Timeout:
        return True
    lock_file.unlink(missing_ok=True)
    return False


def _get_size_limit_bytes() -> float:
    value = os.environ.get(SIZE_LIMIT_VARIABLE) or DEFAULT_SIZE_LIMIT_GB
    try:
        return 1e9 * float(value)
    except ValueError as error:
        raise ConfigError(
            f"the environment variable {SIZE_LIMIT_VARIABLE} must be a number of gigabytes, such "
            f"as {DEFAULT_SIZE_LIMIT_GB}, got {value!r}"
        ) from error


def _evict_entries(size_limit_bytes: float) -> None:
    """Delete the least recently used entries until the caches fit in `size_limit_bytes`.

    Recently used entries and the checkpoints of unfinished runs are never deleted.
    """
    home_directory = get_home_directory()
    entries = sorted(list_cache_entries(home_directory))
    excess_bytes = sum(entry.size for entry in entries) - size_limit_bytes
    freed_bytes = 0
    for entry in entries:
        if freed_bytes >= excess_bytes or entry.last_used > time.time() - MIN_RETENTION_SECONDS:
            break
        if not entry.has_checkpoint:
            delete_cache_entry(entry, home_directory)
            freed_bytes += entry.size
    if freed_bytes:
        log.info("Evicted %.1f GB of old caches from %s.", freed_bytes / 1e9, home_directory)
