"""Memoization on disk."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stylecap.io.cache_files import load_or_compute


def test_concurrent_callers_with_lock_compute_once(tmp_path):
    written_paths = []

    def write_slowly(path):
        written_paths.append(path)
        time.sleep(0.1)
        path.write_text("1")

    def read_entry(_):
        return load_or_compute(tmp_path / "entry.json", write_slowly, use_lock=True).read_text()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read_entry, range(3))) == ["1"] * 3
    assert len(written_paths) == 1


def test_directory_is_reused_only_once_it_has_its_commit_marker(tmp_path):
    def write_files(directory):
        directory.mkdir()
        (directory / "done").touch()

    def write_and_fail(directory):
        write_files(directory)
        raise ConnectionError

    (directory := tmp_path / "entry").mkdir()
    with pytest.raises(ConnectionError):
        load_or_compute(directory, write_and_fail, commit_marker="done")
    assert list(tmp_path.rglob("*")) == [directory]
    load_or_compute(directory, write_files, commit_marker="done")
    assert load_or_compute(directory, write_and_fail, commit_marker="done") == directory
