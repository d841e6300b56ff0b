"""The home directory (STYLECAP_HOME), and checks for unwritable directories and full disks."""

import atexit
import errno
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

from stylecap.errors import OutputError

MANIFEST_FILE = "model.json"
"""The commit marker of a model directory."""


def get_home_directory() -> Path:
    """Return the directory of caches, checkpoints and the MLflow store. It must be writable."""
    directory = Path(os.environ.get("STYLECAP_HOME") or platformdirs.user_data_dir("stylecap"))
    directory = directory.expanduser().resolve()
    create_home_directory(directory)
    return directory


def create_home_directory(directory: Path) -> None:
    """Create `directory`, which is in or at STYLECAP_HOME. Raise `OutputError` if unwritable."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK | os.X_OK):
            tempfile.TemporaryFile(dir=directory).close()  # raises `OSError` with the errno
    except OSError as error:
        raise OutputError(
            f"cannot write to {directory}: {error.strerror}. stylecap stores its caches and "
            "checkpoints there. Set STYLECAP_HOME to a writable directory."
        ) from error


def get_optional_cache_directory() -> Path:
    """Return the home directory or, if it is not writable, a private temporary one."""
    try:
        return get_home_directory()
    except OutputError:
        directory = tempfile.mkdtemp(prefix="stylecap-")
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        return Path(directory)


def check_writable(directory: Path) -> None:
    """Create `directory` if it is absent. Raise `OutputError` if it is not writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise OutputError(f"cannot write to {directory}: {error.strerror}") from error


def is_disk_full_error(error: BaseException) -> bool:
    """Return whether `error`, or an exception in its cause chain, is a full disk or quota."""
    error_codes = errno.ENOSPC, errno.EDQUOT
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(
        cause.errno in error_codes
        if isinstance(cause, OSError) and cause.errno
        # Ray and safetensors pass on only the system's message.
        else any(os.strerror(code) in str(cause) for code in error_codes)
        for cause in chain
    )
