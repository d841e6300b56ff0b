"""Cached features of images and sentences, computed by the frozen encoders in parallel shards."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path

import numpy as np

from stylecap.artifacts.base_model import VlmBackboneSpec
from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.migrations import compute_format_1_config_digest
from stylecap.artifacts.specs import AnyBackboneSpec
from stylecap.config import Precision
from stylecap.data.arrays import save_array
from stylecap.data.feature_cache import FeatureCache
from stylecap.data.images import UnreadableImageError, load_pixels
from stylecap.inference.feature_extractor import FeatureExtractor
from stylecap.inference.vlm_features import VlmFeatureExtractor
from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory
from stylecap.models.precision import get_default_device, resolve_dtype
from stylecap.models.sentence_encoder import SentenceEncoder
from stylecap.training.task import TaskRunner

IMAGES_PER_SHARD = 128
VLM_IMAGES_PER_SHARD = 4
IMAGES_PER_BATCH = 64
SENTENCES_PER_SHARD = 2048


def get_feature_cache(spec: AnyBackboneSpec, precision: Precision) -> FeatureCache:
    """Return the cache of the features that the backbone `spec` computes in `precision`."""
    digest = compute_format_1_config_digest(spec, precision)
    return FeatureCache(get_home_directory() / "features" / digest)


def encode_images(
    paths_by_digest: dict[str, Path],
    spec: AnyBackboneSpec,
    precision: Precision,
    runner: TaskRunner,
) -> dict[str, str]:
    """Add the images in `paths_by_digest` to the feature cache of `spec` and `precision`.

    Returns an error message for each unreadable image, by digest.
    """
    cache = get_feature_cache(spec, precision)
    missing_images = [
        (digest, paths_by_digest[digest].resolve())
        for digest in cache.find_missing(paths_by_digest)
    ]
    shard_size = VLM_IMAGES_PER_SHARD if isinstance(spec, VlmBackboneSpec) else IMAGES_PER_SHARD
    shards = list(batched(missing_images, shard_size))
    encode_shard = partial(_encode_image_shard, spec, precision, cache)
    shard_errors = runner.map_shards(encode_shard, shards, "features")
    return {digest: message for errors in shard_errors for digest, message in errors.items()}


def clear_feature_extractor_cache() -> None:
    """Free the encoder that `encode_images` holds in this process."""
    _load_feature_extractor.cache_clear()


def encode_sentences(sentences: Sequence[str], model: HubModel, runner: TaskRunner) -> Path:
    """Return the path of the (sentence_count, embedding_size) array that `model` computes."""

    def write_embeddings(path: Path) -> None:
        shards = list(batched(sentences, SENTENCES_PER_SHARD))
        embeddings = runner.map_shards(partial(_encode_sentence_shard, model), shards, "sentences")
        save_array(path, np.concatenate(embeddings))

    cache_path = get_home_directory() / "sentences" / f"{compute_digest(model, sentences)}.npy"
    return load_or_compute(cache_path, write_embeddings)


def _encode_image_shard(
    spec: AnyBackboneSpec,
    precision: Precision,
    cache: FeatureCache,
    shard: Sequence[tuple[str, Path]],
) -> dict[str, str]:
    errors_by_digest = {}
    for batch in batched(shard, IMAGES_PER_BATCH):
        pixels_by_digest = {}
        for digest, path in batch:
            try:
                pixels_by_digest[digest] = load_pixels(path, spec.image_size)
            except UnreadableImageError as error:
                errors_by_digest[digest] = str(error)
        if pixels_by_digest:
            extractor = _load_feature_extractor(spec, precision)
            batch_features = extractor(np.stack(list(pixels_by_digest.values()))).cpu().numpy()
            for digest, features in zip(pixels_by_digest, batch_features, strict=True):
                cache.store_features(digest, features)
    return errors_by_digest


def _encode_sentence_shard(model: HubModel, shard: Sequence[str]) -> np.ndarray:
    return _load_sentence_encoder(model)(shard).cpu().numpy()


# A worker process serves many shards, and loads each encoder once.
@lru_cache(1)
def _load_feature_extractor(
    spec: AnyBackboneSpec, precision: Precision
) -> FeatureExtractor | VlmFeatureExtractor:
    device = get_default_device()
    dtype = resolve_dtype(precision, device)
    if isinstance(spec, VlmBackboneSpec):
        return VlmFeatureExtractor(spec, device, dtype)
    return FeatureExtractor(spec, device, dtype)


@lru_cache(1)
def _load_sentence_encoder(model: HubModel) -> SentenceEncoder:
    device = get_default_device()
    return SentenceEncoder(model.get_directory(), device, resolve_dtype("auto", device))
