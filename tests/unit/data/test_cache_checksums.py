"""Verification of cached features and arrays before their reuse."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stylecap.data.arrays import load_mmap_array, save_array, store_array, store_weights
from stylecap.data.feature_cache import FeatureCache
from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory

IMAGE_IDS = [compute_digest(index) for index in range(3)]
IMAGE_PATHS = dict.fromkeys(IMAGE_IDS, Path("image.jpg"))
FEATURES = np.random.default_rng(0).normal(size=(3, 2, 4)).astype(np.float16)


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))


@pytest.fixture
def cache(tmp_path):
    cache = FeatureCache(tmp_path / "features")
    for image_id, features in zip(IMAGE_IDS, FEATURES, strict=True):
        cache.store_features(image_id, features)
    return cache


def flip_bit(path, index=-1):
    content = bytearray(path.read_bytes())
    content[index] ^= 1
    path.write_bytes(content)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about malformed headers
def test_any_flipped_bit_or_truncation_of_a_feature_entry_is_detected(cache, stylecap_logs):
    assert cache.find_missing(IMAGE_PATHS) == [] and not stylecap_logs.text
    content = (path := cache._get_path(IMAGE_IDS[0])).read_bytes()
    for index in range(len(content)):
        path.write_bytes(content)
        flip_bit(path, index)
        assert cache.find_missing(IMAGE_PATHS) == IMAGE_IDS[:1], index
        path.write_bytes(content[:index])
        assert cache.find_missing(IMAGE_PATHS) == IMAGE_IDS[:1], index
    assert "Rebuilding 1 corrupt" in stylecap_logs.text


def test_feature_entry_without_checksum_is_reused(cache):
    np.save(path := cache._get_path(IMAGE_IDS[0]), FEATURES[0])
    assert cache.find_missing(IMAGE_PATHS) == []
    assert np.array_equal(cache.load(IMAGE_IDS), FEATURES)
    flip_bit(path)
    assert cache.find_missing(IMAGE_PATHS) == IMAGE_IDS[:1]


@pytest.mark.parametrize(
    ("name", "mode", "is_outdated"),
    [("a.tif", "F", True), ("a.tif", "I", True), ("a.png", "I;16", True), ("a.png", "L", False)],
)
def test_entry_without_checksum_is_rebuilt_for_high_bit_depth(
    cache, tmp_path, name, mode, is_outdated
):
    Image.new(mode, (4, 4), 100).save(image_path := tmp_path / name)
    image_paths = IMAGE_PATHS | {IMAGE_IDS[0]: image_path}
    np.save(cache._get_path(IMAGE_IDS[0]), FEATURES[0])
    assert cache.find_missing(image_paths) == (IMAGE_IDS[:1] if is_outdated else [])
    cache.store_features(IMAGE_IDS[0], FEATURES[0])
    assert cache.find_missing(image_paths) == []


@pytest.mark.parametrize("features", [FEATURES[0] * np.nan, FEATURES[0] * 0, FEATURES[0, :1]])
def test_malformed_feature_entry_without_checksum_is_rebuilt(cache, features):
    np.save(cache._get_path(IMAGE_IDS[0]), features)
    assert cache.find_missing(IMAGE_PATHS) == IMAGE_IDS[:1]


@pytest.mark.parametrize(
    "write_entry",
    [
        lambda: store_array(FEATURES),
        lambda: store_weights({"weight": FEATURES}),
        lambda: load_or_compute(
            get_home_directory() / f"pairs/{compute_digest(b'a b')}.txt",
            lambda path: path.write_text("a b"),
        ),
        lambda: load_or_compute(
            get_home_directory() / f"pairs/{compute_digest(1)}-1.json",
            lambda path: path.write_text("12"),
        ),
        lambda: load_or_compute(
            get_home_directory() / f"sentences/{compute_digest(1)}.npy",
            lambda path: save_array(path, FEATURES),
        ),
    ],
)
def test_corrupt_entry_is_rebuilt_and_intact_entry_is_reused(write_entry, stylecap_logs):
    expected = (path := write_entry()).read_bytes()
    assert path.stat().st_ino == write_entry().stat().st_ino and not stylecap_logs.text
    flip_bit(path)
    assert write_entry().read_bytes() == expected
    assert f"corrupt cache entry {path}" in stylecap_logs.text


def test_rebuilt_array_replaces_its_memory_map():
    load_mmap_array(path := store_array(FEATURES))
    flip_bit(path)
    assert np.array_equal(load_mmap_array(store_array(FEATURES)), FEATURES)


def test_sentence_vectors_without_checksum_are_adopted():
    (path := get_home_directory() / f"sentences/{compute_digest(1)}.npy").parent.mkdir()
    np.save(path, FEATURES)
    assert np.array_equal(
        np.load(load_or_compute(path, lambda _: pytest.fail("rebuilt"))), FEATURES
    )


def test_record_is_rebuilt_with_the_corrupt_array_that_it_names():
    def write_record(path):
        path.write_text(f'{{"tokens": "{store_array(FEATURES)}"}}')

    load_or_compute(
        record_path := get_home_directory() / f"pairs/{compute_digest(1)}-1.json", write_record
    )
    flip_bit(array_path := store_array(FEATURES))
    load_or_compute(record_path, write_record)
    assert np.array_equal(np.load(array_path), FEATURES)
