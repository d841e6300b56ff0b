"""Encoding as many images as a time budget affords, with a record that makes a resume exact."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from stylecap.artifacts.base_model import VlmBackboneSpec
from stylecap.config import DlnSettings
from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest
from stylecap.io.locks import lock_path
from stylecap.io.paths import get_home_directory
from stylecap.io.s3 import S3Directory
from stylecap.recipes.feature_extraction import encode_images, get_feature_cache
from stylecap.recipes.image_dataset import (
    MIN_TRAIN_IMAGES,
    MIN_VALIDATION_IMAGES,
    CaptionedImage,
    ImageDataset,
    cache_image_features,
)
from stylecap.training.checkpoint import STATE_FILE
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

TRAIN_IMAGES_PER_VALIDATION_IMAGE = 10
MAX_ROUND_SECONDS = 60  # the selection is saved after each round


class ImageSelection(BaseModel):
    """The progress of encoding under a time budget."""

    digests: list[str] = []
    seconds: float = 0
    """The encoding time, summed over all attempts."""
    finished: bool = False


def select_and_encode_images(
    dataset: ImageDataset,
    backbone: VlmBackboneSpec,
    budget_seconds: float | None,
    settings: DlnSettings,
    runner: TaskRunner,
) -> tuple[ImageDataset, float]:
    """Return the images of `dataset` that were encoded in `budget_seconds`, and the time spent.

    Images that are in the cache already cost no time. Without a budget, all are encoded.
    """
    dataset = replace(
        dataset, valid=dataset.valid[: settings.captioning.base.max_validation_images]
    )
    if not budget_seconds:
        return cache_image_features(dataset, backbone, settings, runner), 0

    paths_by_digest = {image.digest: image.path for image in _order_images(dataset)}
    name = (
        f"images-{compute_digest([*paths_by_digest], backbone, settings.precision, budget_seconds)}"
    )
    path, uri = get_home_directory() / "stages" / name / STATE_FILE, settings.checkpoint_uri
    backup = S3Directory(f"{uri.rstrip('/')}/{name}", STATE_FILE) if uri else None
    with lock_path(path.parent):
        content = path.read_bytes() if path.exists() else backup and backup.read_commit_marker()
        selection = ImageSelection.model_validate_json(content or "{}")
        if not selection.finished:
            _encode_in_rounds(
                selection, path, paths_by_digest, backbone, budget_seconds, settings, runner
            )
        if backup:
            backup.upload_files(path.parent, [], selection.model_dump_json().encode())

    digests = set(selection.digests)
    log.info(
        "%s of %s images were encoded within `minutes`, or were in the cache.",
        f"{len(digests):,}",
        f"{len(paths_by_digest):,}",
    )
    selected = replace(
        dataset,
        train=[image for image in dataset.train if image.digest in digests],
        valid=[image for image in dataset.valid if image.digest in digests],
    )
    return cache_image_features(selected, backbone, settings, runner), selection.seconds


def _order_images(dataset: ImageDataset) -> list[CaptionedImage]:
    """Interleave the two splits, so that any prefix is a pseudorandom sample of both."""
    train, valid = (
        sorted({image.digest: image for image in images}.values(), key=lambda image: image.digest)
        for images in (dataset.train, dataset.valid)
    )
    ranks = {image.digest: rank for rank, image in enumerate(train)} | {
        image.digest: max(0, rank + 1 - MIN_VALIDATION_IMAGES) * TRAIN_IMAGES_PER_VALIDATION_IMAGE
        for rank, image in enumerate(valid)
    }
    return sorted([*train, *valid], key=lambda image: ranks[image.digest])


def _encode_in_rounds(
    selection: ImageSelection,
    path: Path,
    paths_by_digest: dict[str, Path],
    backbone: VlmBackboneSpec,
    budget_seconds: float,
    settings: DlnSettings,
    runner: TaskRunner,
) -> None:
    """Extend `selection` until `budget_seconds` are spent, saving it at `path` after each round."""
    pending = get_feature_cache(backbone, settings.precision).find_missing(paths_by_digest)
    # The first round completes the smallest dataset that can be trained on, whatever it takes.
    round_size = MIN_TRAIN_IMAGES + MIN_VALIDATION_IMAGES
    while not selection.finished:
        batch, pending = pending[:round_size], pending[round_size:]
        start_time = time.monotonic()
        paths = {digest: paths_by_digest[digest] for digest in batch}
        errors = encode_images(paths, backbone, settings.precision, runner)
        round_seconds = time.monotonic() - start_time
        selection.seconds += round_seconds
        available_seconds = min(MAX_ROUND_SECONDS, budget_seconds - selection.seconds)
        round_size = max(int(len(batch) * available_seconds / round_seconds), len(errors))
        selection.finished = not pending or round_size < 1
        selection.digests = sorted(paths_by_digest.keys() - set(pending))
        write_text_atomically(path, selection.model_dump_json())
