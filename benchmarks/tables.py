"""Test sets, cached training and table printing, for the scripts that reproduce the papers."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Self

import torch

import stylecap
from stylecap.artifacts.specs import AnyBackboneSpec
from stylecap.config import RunSettings, flatten_settings, merge_settings, parse_settings
from stylecap.config.presets import load_preset
from stylecap.data.images import locate_images
from stylecap.data.readers.captions import read_captions
from stylecap.inference.captioner import Captioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest
from stylecap.recipes.feature_extraction import encode_images, get_feature_cache
from stylecap.training.runner import CheckpointingRunner, LocalExecutor


@dataclass(frozen=True)
class TestSet:
    """Images, and the reference captions of each."""

    image_paths: list[Path]
    references: list[list[str]]

    @classmethod
    def from_files(
        cls,
        image_directory: Path,
        captions_path: Path,
        max_images: int = 0,
        split: Path | None = None,
    ) -> Self:
        """Read the `max_images` highest ids in `captions_path` (0 for all). Skip missing images."""
        records = sorted(read_captions(captions_path, split), key=lambda record: record.id)
        records = records[-max_images:]
        paths = locate_images([record.name for record in records], image_directory)
        examples = [
            (path, record.captions) for path, record in zip(paths, records, strict=True) if path
        ]
        return cls([path for path, _ in examples], [captions for _, captions in examples])

    def sample_images(self, max_count: int) -> Self:
        """Return a seeded random sample, of which each smaller sample is a prefix."""
        examples = sorted(zip(self.image_paths, self.references, strict=True))
        Random(0).shuffle(examples)
        return type(self)(*map(list, zip(*examples[:max_count], strict=True)))

    def load_features(self, backbone: AnyBackboneSpec) -> torch.Tensor:
        """Return the images' features, from a cache that all models with `backbone` share."""
        digests = [compute_digest(path.read_bytes()) for path in self.image_paths]
        paths_by_digest = dict(zip(digests, self.image_paths, strict=True))
        runner = CheckpointingRunner(LocalExecutor())
        if errors := encode_images(paths_by_digest, backbone, "auto", runner):
            raise SystemExit("\n".join(errors.values()))
        return torch.from_numpy(get_feature_cache(backbone, "auto").load(digests))

    def prepare_requests(self, captioner: Captioner) -> list[GenerationRequest]:
        """Return the generation request of `captioner` for each image."""
        return captioner.prepare_requests(self.load_features(captioner.artifact.backbone))


def configure_logging() -> None:
    """Print stylecap's progress messages to stderr."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stylecap").setLevel(logging.INFO)


def parse_overrides(assignments: Sequence[str] | None) -> dict[str, str]:
    """Return the values of `assignments`, each of the form `KEY=VALUE`, by key."""
    return dict(assignment.split("=", 1) for assignment in assignments or ())


def drop_unused_keys(
    settings_class: type[RunSettings], preset: str, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `overrides` without the keys that `settings_class` rejects as unused by `preset`.

    Unknown keys stay, so that a misspelled key is still an error.
    """
    model_type = load_preset(settings_class.PRESET_FILE, preset).model_type
    values = flatten_settings(merge_settings(overrides))
    return merge_settings(
        {key: values[key] for key in values if settings_class.is_key_used(key, model_type)}
    )


def train_cached_model(
    work_directory: Path, workers: int, settings_class: type[RunSettings], *layers: Mapping
) -> Path:
    """Return the model in `work_directory` for the settings in `layers`, training it if absent."""
    output_directory = work_directory / compute_digest(layers)[:12]
    run_options = {"out": output_directory, "workers": workers}
    settings = parse_settings(settings_class, *layers, run_options)
    return output_directory if output_directory.exists() else stylecap.train(settings)


def load_or_compute_json(cache_path: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON value in `cache_path`, first storing the result of `compute` if absent."""
    if not cache_path.exists():
        write_text_atomically(cache_path, json.dumps(compute(), ensure_ascii=False, indent=0))
    return json.loads(cache_path.read_bytes())


def print_table(
    title: str, scores_by_system: Mapping[str, Mapping], columns: Sequence[str], scale: int = 100
) -> None:
    """Print the `columns` of each system's scores, multiplied by `scale`, as a Markdown table."""
    number_format = ".1f" if scale == 100 else ".3g"
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for system, scores in scores_by_system.items():
        cells = [
            format(scale * float(scores[column]), number_format) if column in scores else ""
            for column in columns
        ]
        print(f"| {system} | {' | '.join(cells)} |", flush=True)
