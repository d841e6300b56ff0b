"""The machine translation of a dataset's captions by `translator`, cached in shards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import batched, chain
from pathlib import Path
from typing import Self

import regex

from stylecap.artifacts.hub import HubModel
from stylecap.artifacts.serialization import load_translator
from stylecap.config.base import HUB_NAME_PATTERN
from stylecap.errors import ArtifactError
from stylecap.inference.pretrained_translator import PretrainedTranslator, get_task_prefix
from stylecap.inference.translator import Translator
from stylecap.io.cache_files import load_or_compute_json
from stylecap.io.hashing import compute_digest, get_file_signatures
from stylecap.recipes.image_dataset import CaptionedImage, ImageDataset
from stylecap.text.normalization import format_sentence
from stylecap.text.words import detect_language
from stylecap.training.task import TaskRunner

CAPTIONS_PER_SHARD = 1024


@dataclass(frozen=True)
class CaptionTranslator:
    """A reference to a translation model, which is cheap to send to workers."""

    model: Path | HubModel
    languages: tuple[str, str]
    cache_key: str

    @classmethod
    def from_path(cls, path: Path, languages: tuple[str, str]) -> Self:
        """Return the translator in the directory `path`, or with that name on the Hub.

        Raises a `UserError` unless it translates between `languages`.
        """
        if path.is_dir():
            cache_key = compute_digest(get_file_signatures([path]), languages)
            translator = cls(path.resolve(), languages, cache_key)
        elif regex.fullmatch(HUB_NAME_PATTERN, path.as_posix()) and not path.parent.exists():
            model = HubModel.from_name(path.as_posix())
            translator = cls(model, languages, compute_digest(model, languages))
        else:
            raise ArtifactError(
                f"`translator` must be a translator's directory or a name on the Hugging Face "
                f"Hub, got {str(path)!r}"
            )
        if translator.is_transformers_model:
            get_task_prefix(translator.directory, languages)
        else:
            load_translator(translator.directory).check_languages(languages)
        return translator

    @property
    def directory(self) -> Path:
        """The local directory of the model, which is downloaded if necessary."""
        return self.model if isinstance(self.model, Path) else self.model.get_directory()

    @property
    def is_transformers_model(self) -> bool:
        """Whether the model is in the format of transformers, rather than stylecap's."""
        return (self.directory / "config.json").exists()

    def translate_dataset(self, dataset: ImageDataset, runner: TaskRunner) -> ImageDataset:
        """Return `dataset` with every caption translated, in shards on `runner`."""
        captions = {
            caption for image in dataset.train + dataset.valid for caption in image.captions
        }
        sources = sorted(captions, key=lambda caption: (len(caption), caption))
        shards = list(batched(sources, CAPTIONS_PER_SHARD))
        translations = list(chain(*runner.map_shards(self._translate_shard, shards, "translating")))
        if detect_language(translations) == self.languages[0]:
            raise ArtifactError(
                f"`translator` left the captions in {self.languages[0]!r}. Use another model."
            )
        translations_by_source = dict(zip(sources, translations, strict=True))

        def translate_image(image: CaptionedImage) -> CaptionedImage:
            return replace(
                image, captions=[translations_by_source[text] for text in image.captions]
            )

        return ImageDataset(
            train=[translate_image(image) for image in dataset.train],
            valid=[translate_image(image) for image in dataset.valid],
        )

    def _translate_shard(self, captions: Sequence[str]) -> list[str]:
        def compute_translations() -> list[str]:
            translations = _load_model(self).translate(captions)
            return [format_sentence(text, self.languages[1]) for text in translations]

        cache_key = compute_digest(self.cache_key, captions)
        return load_or_compute_json(cache_key, list[str], compute_translations)


# A worker process serves many shards, and loads the model once.
@lru_cache(1)
def _load_model(translator: CaptionTranslator) -> Translator | PretrainedTranslator:
    if translator.is_transformers_model:
        return PretrainedTranslator(translator.directory, translator.languages)
    return Translator(load_translator(translator.directory))
