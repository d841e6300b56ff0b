"""The inputs of both routes: images captioned in the source language, and target-language text."""

from pathlib import Path

from stylecap.config import PivotSettings
from stylecap.data.readers.captions import is_caption_source, read_captions
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.style_text import StyleCorpus, read_style_sentences
from stylecap.errors import DataError
from stylecap.inference.style_adapter import PLAIN
from stylecap.recipes.captioning.domains import MIN_SENTENCES
from stylecap.recipes.image_dataset import ImageDataset, load_image_dataset
from stylecap.recipes.read_options import get_read_options
from stylecap.text.language_check import are_swapped, is_in_other_language
from stylecap.text.normalization import format_sentence


def load_pivot_images(settings: PivotSettings) -> ImageDataset:
    """Return the images that `settings` names, after checking the language of their captions."""
    source_language, target_language = settings.parallel_data.language_pair
    images = load_image_dataset(settings, source_language)
    if is_in_other_language(images.list_train_captions(), target_language, source_language):
        raise _create_swap_error(settings.data.captions[0], target_language, settings)
    return images


def load_target_text(path: Path, images: ImageDataset, settings: PivotSettings) -> StyleCorpus:
    """Return the distinct sentences or captions in `path`, except the captions of `images`."""
    source_language, target_language = languages = settings.parallel_data.language_pair
    options, skipped = get_read_options(settings, path), SkipCounts()
    if path.exists() and is_caption_source(path, options):
        image_names = {image.path.name for image in images.train + images.valid}
        records = read_captions(path, None, options, skipped)
        other_records = [record for record in records if Path(record.name).name not in image_names]
        skipped["image that this run trains or validates on"] += len(records) - len(other_records)
        sentences = [
            format_sentence(caption, target_language)
            for record in other_records
            for caption in record.captions
        ]
    else:
        sentences = read_style_sentences(path, target_language, options, skipped)
    distinct_sentences = list(dict.fromkeys(sentences))
    skipped["duplicate sentence"] += len(sentences) - len(distinct_sentences)
    log_skip_counts(path, skipped)
    if len(distinct_sentences) < MIN_SENTENCES:
        raise DataError(
            f"{path} has {len(distinct_sentences)} captions of other images, but `text` needs "
            f"{MIN_SENTENCES}. To learn from captions of the training images, use "
            "'stylecap train dln'."
        )
    is_source_text = is_in_other_language(distinct_sentences, source_language, target_language)
    if is_source_text or are_swapped(images.list_train_captions(), distinct_sentences, languages):
        raise _create_swap_error(path, source_language, settings)
    return StyleCorpus(PLAIN, distinct_sentences)


def _create_swap_error(path: Path, detected_language: str, settings: PivotSettings) -> DataError:
    source_language, target_language = settings.parallel_data.language_pair
    return DataError(
        f"{path} is in {detected_language!r}. With `languages` {settings.parallel_data.languages}, "
        f"`captions` must be in {source_language!r} and `text` in {target_language!r}. If the "
        f"languages are swapped, set `languages` to {target_language}-{source_language}."
    )
