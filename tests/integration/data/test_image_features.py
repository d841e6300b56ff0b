"""Feature extraction from image files, with a real backbone."""

import shutil

import pytest
from PIL import Image

from stylecap.errors import UserError
from stylecap.inference.feature_extractor import resolve_backbone_spec
from stylecap.recipes.image_dataset import cache_image_features, load_image_dataset
from stylecap.training.runner import CheckpointingRunner, LocalExecutor


class CountingExecutor(LocalExecutor):
    image_count = 0

    def map_shards(self, function, shards):
        self.image_count += sum(map(len, shards))
        return super().map_shards(function, shards)


@pytest.fixture
def extract_features(build_dln_settings, synthetic_dataset, test_images, tmp_path):
    """A function that returns the usable dataset in `tmp_path` and the number of images encoded."""
    for image_path in test_images:
        shutil.copy(image_path, tmp_path)
    inputs = {"images": [tmp_path], "captions": [synthetic_dataset.directory / "test.en.txt"]}

    def run_extraction(image_size=56):
        settings = build_dln_settings(inputs | {"backbone.size": image_size})
        executor, spec = CountingExecutor(), resolve_backbone_spec(settings.captioning.backbone)
        dataset = load_image_dataset(settings, "en")
        dataset = cache_image_features(dataset, spec, settings, CheckpointingRunner(executor))
        return dataset, executor.image_count

    return run_extraction


def test_features_are_cached_by_content_and_preprocessing(extract_features, tmp_path):
    assert extract_features(42)[1] == 40
    assert extract_features(42)[1] == 0
    Image.new("RGB", (64, 64), "teal").save(tmp_path / "test-000.png")
    assert extract_features(42)[1] == 1
    assert extract_features(70)[1] == 40


def test_unreadable_images_are_skipped_and_logged(extract_features, tmp_path, stylecap_logs):
    (tmp_path / "test-001.png").unlink()
    (tmp_path / "test-002.png").write_text("not an image")
    dataset, _ = extract_features()
    assert len(dataset.train + dataset.valid) == 38
    assert all(part in stylecap_logs.text for part in ("Skipped 2", "test-001.png", "test-002.png"))


def test_too_many_missing_images_are_error(extract_features, tmp_path):
    for image_path in tmp_path.glob("test-00*"):
        image_path.unlink()
    with pytest.raises(UserError, match="10 of 40 images are missing"):
        extract_features()
