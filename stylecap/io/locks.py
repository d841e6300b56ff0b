"""Inter-process locks on paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from stylecap.errors import OutputError
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import create_home_directory, get_home_directory


@contextmanager
def lock_path(path: Path, error_message: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock on `path`. The system releases it if the process dies.

    If the lock is already held, raise `OutputError(error_message)` or, without a message, block.
    """
    create_home_directory(lock_directory := get_home_directory() / "locks")
    lock_file = lock_directory / compute_digest(path.resolve())
    lock = filelock.FileLock(lock_file, blocking=not error_message)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise OutputError(error_message) from error
    try:
        yield
    finally:
        lock.release()
