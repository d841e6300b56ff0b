"""Full disks and unwritable home directories."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from stylecap.data.arrays import save_array
from stylecap.io.paths import get_optional_cache_directory, is_disk_full_error
from stylecap.training.engines import save_state


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: save_state(torch.ones(10**5), path),
        lambda path: save_array(path, np.ones(10**5)),
    ],
)
def test_write_to_a_full_device_is_recognized(write):
    with pytest.raises((OSError, RuntimeError)) as error:
        write(Path("/dev/full"))
    assert is_disk_full_error(error.value)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (OSError(errno.EDQUOT, "localized message"), True),
        (RuntimeError(f"worker failed: {os.strerror(errno.ENOSPC)}"), True),
        (OSError(errno.EACCES, "Permission denied"), False),
    ],
)
def test_full_disk_is_found_in_the_cause_chain(cause, expected):
    error = ValueError("outer")
    error.__cause__ = cause
    assert is_disk_full_error(error) == expected


def test_optional_cache_is_private_when_home_is_unwritable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "file/home"))
    assert get_optional_cache_directory().stat().st_mode & 0o777 == 0o700
