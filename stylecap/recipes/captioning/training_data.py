"""The images and text from which a captioner's training tasks are built."""

from collections.abc import Sequence
from dataclasses import dataclass

from stylecap.artifacts.specs import AnyBackboneSpec
from stylecap.config import CaptionerSettings
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.recipes.captioning.domains import Domain, build_plain_domain, check_style_corpora
from stylecap.recipes.captioning.style_dataset import StyleDataset, build_style_dataset
from stylecap.recipes.image_dataset import ImageDataset, cache_image_features, load_image_dataset
from stylecap.training.task import TaskRunner


@dataclass(frozen=True)
class TrainingData:
    """Images whose features are cached for `backbone`, and the text to train on."""

    images: ImageDataset
    backbone: AnyBackboneSpec
    image_captions: Domain
    """The sentences paired with `images`, which are the tagger's targets."""
    text: StyleDataset
    """The decoder's text. In `train pivot`, its plain sentences may describe other images."""


def load_corpora_and_images(settings: CaptionerSettings) -> tuple[list[StyleCorpus], ImageDataset]:
    """Read and validate the style corpora and the captioned images that `settings` names."""
    language = settings.captioning.language
    options = ReadOptions(settings.encoding, settings.text_column)
    corpora = load_style_corpora(settings.data.styles, language, options)
    images = load_image_dataset(settings, language)
    check_style_corpora(corpora, language, images.list_train_captions())
    return corpora, images


def build_training_data(
    settings: CaptionerSettings,
    images: ImageDataset,
    corpora: Sequence[StyleCorpus],
    backbone: AnyBackboneSpec,
    runner: TaskRunner,
) -> TrainingData:
    """Cache the `backbone` features of `images`, and select text from them and from `corpora`."""
    images = cache_image_features(images, backbone, settings, runner)
    captions = build_plain_domain(images, settings.captioning.language)
    text = build_style_dataset(captions, corpora, settings)
    return TrainingData(images, backbone, captions, text)
