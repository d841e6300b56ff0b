"""Cache eviction."""

import os
import time

import pytest

from stylecap.errors import ConfigError
from stylecap.io.cache import get_or_download, lock_caches

KEY = "a" * 32
FEATURE_FILE = f"aa/{KEY}.npy"


@pytest.fixture
def create_cache_file(tmp_path, monkeypatch):
    """A function that writes 1 kB, last used `age_days` ago. The size limit is 2.5 kB."""
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    monkeypatch.setenv("STYLECAP_CACHE_GB", "2.5e-6")

    def create_file(name, age_days):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1000))
        os.utime(path, (time.time() - age_days * 24 * 3600,) * 2)
        return path

    return create_file


def test_cache_evicts_least_recently_used_entries(create_cache_file):
    ages = {
        f"features/{KEY}/{FEATURE_FILE}": 50,
        f"registry/{KEY}/model.json": 20,
        f"stages/decoder-{KEY}/state.json": 40,
        f"sweeps/{KEY}/{KEY}/record.json": 10,
    }
    paths = [create_cache_file(name, age_days) for name, age_days in ages.items()]
    with lock_caches():
        assert [path.exists() for path in paths] == [False, True, False, True]


def test_models_runs_checkpoints_and_recent_entries_are_not_evicted(create_cache_file):
    names = ["models/a/model.json", "mlflow-artifacts/x", f"arrays/{KEY}.npy"]
    names += [f"stages/tagger-{KEY}/{name}" for name in ("checkpoint-9/state.pt", "state.json")]
    paths = [create_cache_file(name, 99) for name in names]
    paths += [
        create_cache_file(f"pairs/{KEY}.txt", 1),
        create_cache_file(f"features/{KEY}/{FEATURE_FILE}", 6),
    ]
    with lock_caches():
        assert all(path.exists() for path in paths)


def test_eviction_waits_until_no_run_holds_the_lock(create_cache_file):
    with lock_caches():
        paths = [create_cache_file(f"features/{name * 32}/{FEATURE_FILE}", 99) for name in "abcd"]
        with lock_caches():
            assert all(path.exists() for path in paths)
    with lock_caches():
        assert sum(path.exists() for path in paths) == 2


def test_eviction_deletes_only_files_that_stylecap_wrote(create_cache_file, tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_CACHE_GB", "0")
    cache_files = [
        f"features/{KEY}/{FEATURE_FILE}",
        f"features/{KEY}/aa/.0123456789ab.{KEY}.npy",
        f"stages/decoder-{KEY}/best-40.safetensors",
        f"sweeps/{KEY}/{KEY}/model/styles/humor.safetensors",
        f"registry/{KEY}/MLmodel",
        f"pairs/{KEY}-1.json",
        f"pairs/{KEY}-counted-1.json",
        f"stages/translator-{KEY}/translator-{KEY}.resumed",
        f"pairs/test-{KEY}/source.txt",
        f"arrays/head-start-{KEY}.npz",
        f"sentences/{KEY}.npy.checksum",
    ]
    foreign_files = [
        "features/mine/vectors.npy",
        f"features/{KEY}/aa/notes.txt",
        "stages/project/state.json",
        f"stages/decoder-{KEY}/plot.png",
        f"registry/{KEY}/README.md",
        "pairs/corpus.txt",
        "arrays/mine.npy",
        "locks/users/notes.txt",
    ]
    for name in cache_files:
        create_cache_file(name, 99)
    expected = {create_cache_file(name, 99) for name in foreign_files}
    with lock_caches():
        assert {
            path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size == 1000
        } == expected
    assert not any((tmp_path / "sweeps").iterdir())


def test_evicted_model_is_downloaded_again_beside_foreign_files(create_cache_file):
    def download_model(directory):
        directory.mkdir()
        (directory / "model.json").write_text("{}")

    create_cache_file(f"registry/{KEY}/notes.txt", 99)
    names = {path.name for path in get_or_download(KEY, download_model).iterdir()}
    assert names == {"model.json", "notes.txt"}


def test_non_numeric_size_limit_is_rejected(create_cache_file, monkeypatch):
    monkeypatch.setenv("STYLECAP_CACHE_GB", "20GB")
    with pytest.raises(ConfigError, match=r"STYLECAP_CACHE_GB .* got '20GB'"), lock_caches():
        pass
