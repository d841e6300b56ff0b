"""The captions to be scored, from a model or from a results file."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stylecap.data.images import (
    UnreadableImageError,
    check_skipped_fraction,
    format_error_list,
    locate_images,
)
from stylecap.data.readers.captions import CaptionedImage
from stylecap.io.hashing import compute_digest

if TYPE_CHECKING:
    from stylecap.inference.captioner import Captioner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    """Generated captions, aligned with the images and their references."""

    images: list[CaptionedImage]
    """The scored images, with their reference captions."""
    captions: dict[str, list[str]]
    """For each style spec, one generated caption for each of `images`."""
    image_paths: list[Path] = field(default_factory=list)
    """The file of each of `images`. Empty if the captions come from a results file."""
    train_overlap_count: int = 0
    """The number of `images` that are in the model's training set."""

    @property
    def train_overlap_warning(self) -> str:
        """The warning to show if `train_overlap_count` is not zero."""
        return (
            f"The model was trained on {self.train_overlap_count:,} of these "
            f"{len(self.images):,} images, so the scores overestimate its quality."
        )


def generate_predictions(
    captioner: "Captioner",
    images: Sequence[CaptionedImage],
    image_directory: Path,
    specs: Sequence[str],
) -> Predictions:
    """Caption `images`, which are under `image_directory`, in each of the style `specs`.

    Missing and unreadable images are logged and omitted, up to the fraction that
    `check_skipped_fraction` allows.
    """
    paths = locate_images([image.name for image in images], image_directory)
    located, errors = [], []
    for image, path in zip(images, paths, strict=True):
        if path:
            located.append((image, path))
        else:
            errors.append(f"{image.name} is not in {image_directory}.")
    check_skipped_fraction(errors, len(images))

    scored_images, scored_paths = [], []
    captions: dict[str, list[str]] = {spec: [] for spec in captioner.parse_style_specs(specs)}
    warning_counts: Counter[tuple[str, str]] = Counter()
    results = captioner.stream([path for _, path in located], specs)
    for (image, path), result in zip(located, results, strict=True):
        if isinstance(result, UnreadableImageError):
            errors.append(str(result))
            check_skipped_fraction(errors, len(images))
            continue
        scored_images.append(image)
        scored_paths.append(path)
        for caption in result:
            captions[caption.style].append(caption)
            warning_counts.update((caption.style, warning) for warning in caption.warnings)
    for (spec, warning), count in warning_counts.items():
        log.warning("%s, %d of %d captions: %s", spec, count, len(scored_images), warning)
    if errors:
        log.warning("%d of the images are not scored:\n%s", len(errors), format_error_list(errors))
    overlap_count = _count_training_images(captioner, scored_paths)
    return Predictions(scored_images, captions, scored_paths, overlap_count)


def _count_training_images(captioner: "Captioner", paths: Sequence[Path]) -> int:
    """Count the `paths` whose bytes equal those of one of the training images of `captioner`."""
    from stylecap.artifacts.model import get_image_fingerprint  # loads torch

    fingerprints = (get_image_fingerprint(compute_digest(path.read_bytes())) for path in paths)
    training_fingerprints = captioner.artifact.image_fingerprints
    return sum(fingerprint in training_fingerprints for fingerprint in fingerprints)
