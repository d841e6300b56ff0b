"""The captioned images of a run, their training and validation splits, and their features."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from stylecap.artifacts.specs import AnyBackboneSpec
from stylecap.config import CaptionerSettings
from stylecap.data.images import check_skipped_fraction, format_error_list, locate_images
from stylecap.data.readers.captions import CaptionedImage as CaptionRecord
from stylecap.data.readers.captions import read_captions, select_split
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.errors import DataError
from stylecap.io.hashing import compute_digest
from stylecap.recipes.feature_extraction import encode_images
from stylecap.recipes.read_options import get_read_options
from stylecap.text.normalization import format_sentence
from stylecap.training.task import TaskRunner

log = logging.getLogger(__name__)

MIN_TRAIN_IMAGES = 10
VALIDATION_FRACTION = 0.05
MIN_VALIDATION_IMAGES, MAX_VALIDATION_IMAGES = 2, 1000


@dataclass(frozen=True)
class CaptionedImage:
    """An image file, the digest of its content, and its normalized captions."""

    digest: str
    path: Path
    captions: list[str]


@dataclass(frozen=True)
class ImageDataset:
    """The training and validation images. No image is in both."""

    train: list[CaptionedImage] = field(default_factory=list)
    valid: list[CaptionedImage] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """An error message for each image that is missing or unreadable."""

    def list_train_captions(self) -> list[str]:
        """Return all captions of the training images."""
        return [caption for image in self.train for caption in image.captions]


def load_image_dataset(settings: CaptionerSettings, language: str) -> ImageDataset:
    """Return the images that `settings` names, with captions normalized for `language`.

    The validation set is `valid_captions`; or else the split `val` of caption files that have a
    split `train`; or else a held-out fraction of the training images.
    """
    data = settings.data
    errors: list[str] = []

    def read_records(path: Path, split: Path | None) -> list[CaptionRecord]:
        return read_captions(path, split, get_read_options(settings, path, data.caption_columns))

    def resolve_records(records: Sequence[CaptionRecord], directory: Path) -> list[CaptionedImage]:
        images, new_errors = _resolve_images(records, directory, language)
        errors.extend(new_errors)
        return images

    train: list[CaptionedImage] = []
    valid: list[CaptionedImage] = []
    for captions_path, directory in zip(data.captions, cycle(data.images)):
        records = read_records(captions_path, data.split)
        if not data.split and (train_records := select_split(records, "train")):
            valid_records = select_split(records, "val")[:MAX_VALIDATION_IMAGES]
            valid += resolve_records(valid_records, directory)
            reason = (
                "image outside the train split and "
                f"the first {MAX_VALIDATION_IMAGES} of the val split"
            )
            unused_count = len(records) - len(train_records) - len(valid_records)
            log_skip_counts(captions_path, SkipCounts({reason: unused_count}))
            records = train_records
        train += resolve_records(records, directory)
    if data.valid_captions:
        records = read_records(data.valid_captions, None)
        directory = data.valid_images or data.images[0]
        valid = resolve_records(select_split(records, "val") or records, directory)

    if valid:
        train = _remove_validation_images(train, valid)
    else:
        train, valid = _split_by_digest(train)
    dataset = ImageDataset(train, valid, errors)
    _check_image_counts(dataset)
    return dataset


def cache_image_features(
    dataset: ImageDataset, spec: AnyBackboneSpec, settings: CaptionerSettings, runner: TaskRunner
) -> ImageDataset:
    """Cache the features of `dataset` for the backbone `spec`, and return its readable images."""
    paths_by_digest = {image.digest: image.path for image in dataset.train + dataset.valid}
    errors_by_digest = encode_images(paths_by_digest, spec, settings.precision, runner)
    train, valid = (
        [image for image in images if image.digest not in errors_by_digest]
        for images in (dataset.train, dataset.valid)
    )
    errors = [*dataset.skipped, *errors_by_digest.values()]
    check_skipped_fraction(errors, len(paths_by_digest) + len(dataset.skipped))
    readable_dataset = ImageDataset(train, valid, errors)
    _check_image_counts(readable_dataset)
    if errors:
        log.warning("Skipped %d of the images:\n%s", len(errors), format_error_list(errors))
    log.info("%d training images and %d validation images.", len(train), len(valid))
    return readable_dataset


def _resolve_images(
    records: Sequence[CaptionRecord], directory: Path, language: str
) -> tuple[list[CaptionedImage], list[str]]:
    """Return the images of `records` in `directory`, and an error message for each other one."""
    images, errors = [], []
    paths = locate_images([record.name for record in records], directory)
    for record, path in zip(records, paths, strict=True):
        if path is None:
            errors.append(f"{record.name} is not in {directory}")
            continue
        captions = [format_sentence(caption, language) for caption in record.captions]
        try:
            images.append(CaptionedImage(compute_digest(path.read_bytes()), path, captions))
        except OSError as error:
            errors.append(f"cannot read {path}: {error.strerror}")
    check_skipped_fraction(errors, len(records))
    return images, errors


def _remove_validation_images(
    train: list[CaptionedImage], valid: list[CaptionedImage]
) -> list[CaptionedImage]:
    valid_digests = {image.digest for image in valid}
    filtered = [image for image in train if image.digest not in valid_digests]
    skipped = SkipCounts({"also a validation image": len(train) - len(filtered)})
    log_skip_counts("the training images", skipped)
    return filtered


def _split_by_digest(
    images: list[CaptionedImage],
) -> tuple[list[CaptionedImage], list[CaptionedImage]]:
    """Return (train, valid). Splitting by content keeps all copies of an image in one split."""
    digests = sorted({image.digest for image in images})
    valid_count = max(MIN_VALIDATION_IMAGES, round(VALIDATION_FRACTION * len(digests)))
    valid_digests = set(digests[: min(MAX_VALIDATION_IMAGES, valid_count)])
    return (
        [image for image in images if image.digest not in valid_digests],
        [image for image in images if image.digest in valid_digests],
    )


def _check_image_counts(dataset: ImageDataset) -> None:
    if len(dataset.train) < MIN_TRAIN_IMAGES or not dataset.valid:
        raise DataError(
            f"too few usable images: {len(dataset.train)} for training and {len(dataset.valid)} "
            f"for validation. At least {MIN_TRAIN_IMAGES} and 1 are required; add more to "
            "`images` and `captions`."
        )
