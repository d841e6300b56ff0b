"""The generated synthetic dataset: images of scenes, captions, style text and sentence pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from stylecap.data.synthetic.scenes import Scene
from stylecap.data.synthetic.text import STYLES, generate_captions, generate_styled_sentence
from stylecap.io.cache_files import load_or_compute
from stylecap.io.paths import get_home_directory

VERSION = 1
IMAGE_COUNTS = {"train": 600, "test": 40}
SENTENCE_COUNT = 1500
CAPTIONER_OVERRIDES = {
    "preset": "small",
    "lambda": 0.2,
    "concepts": {"drop": 0.05},
    "backbone": {"size": 84, "grid": 3},
    "tagger": {"width": 96, "batch": 32, "dropout": 0.1, "learning_rate": 8e-3},
    "decoder": {"width": 96, "batch": 24, "learning_rate": 1e-2, "style_rate": 1},
}
"""Settings for small, fast models, which suffice for the synthetic dataset."""
TRANSLATOR_OVERRIDES = {
    "small": {"translator": {"width": 64, "layers": 2, "batch": 160, "learning_rate": 1e-2}},
    "paper": {"translator": {"width": 64, "batch": 16, "learning_rate": 2e-2}},
}
_LSTM_OVERRIDES = TRANSLATOR_OVERRIDES["paper"]["translator"]
PIVOT_OVERRIDES: dict[str, dict[str, Any]] = {
    "small": CAPTIONER_OVERRIDES | {"arranger": {"width": 64, "batch": 16, "learning_rate": 1e-2}},
    "paper": {
        "backbone": {"name": "facebook/dinov2-small", "size": 84, "grid": 3},
        "writing": {"max_length": 24},
        "decoder": {"width": 64, "batch": 24, "learning_rate": 1e-2, "dropout": 0.1},
        "nmt": _LSTM_OVERRIDES,
        "autoencoding": _LSTM_OVERRIDES,
        "joint": {"batch": 8, "learning_rate": 2e-3, "dropout": 0.1},
    },
}


@dataclass(frozen=True)
class SyntheticDataset:
    """A directory of `images/`, `{train,test}.{en,zh}.txt`, `styles/*.txt` and `pairs.{en,zh}`."""

    directory: Path

    def list_images(self, split: str) -> list[Path]:
        """Return the images of `split`, which is `train` or `test`."""
        return sorted((self.directory / "images").glob(f"{split}-*"))

    def get_pairs_path(self, language: str) -> Path:
        """Return the side of the parallel corpus in `language`, which is `en` or `zh`."""
        return self.directory / f"pairs.{language}"

    def get_input_settings(self, language: str = "en") -> dict[str, Any]:
        """Return the settings that name the files in `language`. Only English has styles."""
        return {
            "images": [self.directory / "images"],
            "captions": [self.directory / f"train.{language}.txt"],
            "styles": sorted((self.directory / "styles").iterdir()) if language == "en" else [],
        }


def load_synthetic_dataset() -> SyntheticDataset:
    """Return the dataset in the home directory, generating it on first use."""
    directory = get_home_directory() / f"sample-{VERSION}"
    return SyntheticDataset(load_or_compute(directory, _write_dataset))


def _write_dataset(directory: Path) -> None:
    def write_lines(name: str, lines: Iterable[str]) -> None:
        (directory / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    rng = Random(VERSION)
    (directory / "images").mkdir(parents=True)
    (directory / "styles").mkdir()
    for split, image_count in IMAGE_COUNTS.items():
        scenes = {
            f"{split}-{index:03}.png": Scene.sample_random(rng) for index in range(image_count)
        }
        for name, scene in scenes.items():
            scene.render_image(rng).save(directory / "images" / name)
        captions = [
            (f"{name}#{index}", pair)
            for name, scene in scenes.items()
            for index, pair in enumerate(generate_captions(scene))
        ]
        write_lines(f"{split}.en.txt", (f"{key}\t{english}" for key, (english, _) in captions))
        write_lines(f"{split}.zh.txt", (f"{key}\t{chinese}" for key, (_, chinese) in captions))
    for style in STYLES:
        sentences = (
            generate_styled_sentence(style, Scene.sample_random(rng), rng)
            for _ in range(SENTENCE_COUNT)
        )
        write_lines(f"styles/{style}.txt", (f"{sentence}\n" for sentence in sentences))
    pairs = [rng.choice(generate_captions(Scene.sample_random(rng))) for _ in range(SENTENCE_COUNT)]
    write_lines("pairs.en", (english for english, _ in pairs))
    write_lines("pairs.zh", (chinese for _, chinese in pairs))
