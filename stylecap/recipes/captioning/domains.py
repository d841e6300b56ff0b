"""Domains: the tokenized and filtered sentences of the plain captions, or of one style."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.data.samplers import RowSplit
from stylecap.errors import DataError
from stylecap.inference.style_adapter import PLAIN
from stylecap.io.hashing import compute_digest
from stylecap.recipes.image_dataset import CaptionedImage, ImageDataset
from stylecap.text.content_filter import get_content_filter
from stylecap.text.words import detect_language, split_words

MIN_SENTENCES = 30
MIN_KEYWORD_SENTENCES = 10
MIN_CAPTION_WORDS, MAX_CAPTION_WORDS = 7, 26  # in a style sentence that could be a caption


@dataclass(frozen=True)
class Sentence:
    """A text, its words, and the digest of the image that it describes, if any."""

    text: str
    words: list[str]
    image_digest: str = ""


@dataclass(frozen=True)
class Domain:
    """The training and validation sentences of the plain captions, or of one style."""

    name: str
    train: list[Sentence]
    valid: list[Sentence]

    @property
    def sentences(self) -> list[Sentence]:
        """The training sentences, then the validation sentences."""
        return self.train + self.valid

    @property
    def is_verse(self) -> bool:
        """Whether over a quarter of the training sentences have a line break."""
        return sum("\n" in sentence.text for sentence in self.train) > len(self.train) / 4


def check_style_corpora(
    corpora: Sequence[StyleCorpus], language: str, plain_captions: Sequence[str]
) -> None:
    """Raise `DataError` if any of `corpora` is too small, or is not in `language`.

    The detector confuses related languages, so its result for `plain_captions` is accepted too.
    """
    accepted_languages = {None, language, detect_language(plain_captions)} if corpora else set()
    for corpus in corpora:
        if len(corpus.sentences) < MIN_SENTENCES:
            raise DataError(
                f"the style {corpus.name!r} has {len(corpus.sentences)} distinct sentences. "
                f"It needs at least {MIN_SENTENCES}, and works best with several hundred or more."
            )
        if (detected_language := detect_language(corpus.sentences)) not in accepted_languages:
            raise DataError(
                f"the style {corpus.name!r} is in {detected_language!r}, but the captioner "
                f"writes {language!r}. Give `styles` in the captioner's language."
            )


def build_plain_domain(dataset: ImageDataset, language: str) -> Domain:
    """Return the domain of the captions in `dataset`, which are in `language`."""
    skipped = SkipCounts()

    def build_split(images: list[CaptionedImage]) -> list[Sentence]:
        sentences = (
            Sentence(caption, split_words(caption, language), image.digest)
            for image in images
            for caption in image.captions
        )
        return _filter_sentences(sentences, language, skipped)

    domain = Domain(PLAIN, build_split(dataset.train), build_split(dataset.valid))
    log_skip_counts("the captions", skipped)
    return domain


def build_corpus_domain(
    corpus: StyleCorpus, language: str, max_sentences: int | None = None
) -> Domain:
    """Return the domain of `corpus`, from at most `max_sentences` evenly spaced sentences."""
    stride = math.ceil(len(corpus.sentences) / max_sentences) if max_sentences else 1
    sample = corpus.sentences[::stride]
    skipped = SkipCounts({"over the writing.pool limit": len(corpus.sentences) - len(sample)})

    def build_split(texts: Iterable[str]) -> list[Sentence]:
        sentences = (Sentence(text, split_words(text, language)) for text in texts)
        return _filter_sentences(sentences, language, skipped)

    train, valid = map(build_split, StyleCorpus(corpus.name, sample).split_held_out())
    log_skip_counts(repr(corpus.name), skipped)
    return Domain(corpus.name, train, valid or train[-1:])


def filter_sentences_with_keywords(
    domain: Domain, keywords: set[str], skipped: SkipCounts
) -> Domain:
    """Return the sentences of `domain` that have any of `keywords`. `skipped` counts the rest."""
    train, valid = (
        [sentence for sentence in sentences if not keywords.isdisjoint(sentence.words)]
        for sentences in (domain.train, domain.valid)
    )
    skipped["no content word of the captions"] += len(domain.sentences) - len(train) - len(valid)
    if len(train) < MIN_KEYWORD_SENTENCES:
        raise DataError(
            f"only {len(train)} sentences of {domain.name!r} share a content word with the "
            f"captions, but {MIN_KEYWORD_SENTENCES} must. Add text about people and things."
        )
    return Domain(domain.name, train, valid or train[-1:])


def shuffle_sentences(sentences: list[Sentence]) -> list[Sentence]:
    """Return `sentences` in a pseudorandom order that depends only on their text."""
    return sorted(sentences, key=lambda sentence: compute_digest(sentence.text))


def list_sentences(domains: Sequence[Domain]) -> list[Sentence]:
    """Return the sentences of `domains`, in the order of a task's rows."""
    return [sentence for domain in domains for sentence in domain.sentences]


def compute_row_splits(domains: Sequence[Domain]) -> dict[str, RowSplit]:
    """Return each domain's row ranges in `list_sentences(domains)`, by name."""
    splits, train_start = {}, 0
    for domain in domains:
        valid_start = train_start + len(domain.train)
        end = valid_start + len(domain.valid)
        splits[domain.name] = RowSplit(train_start, valid_start, end)
        train_start = end
    return splits


def _filter_sentences(
    sentences: Iterable[Sentence], language: str, skipped: SkipCounts
) -> list[Sentence]:
    """Return the non-empty `sentences` that the content filter allows."""
    allowed = []
    for sentence in sentences:
        if not sentence.words:
            skipped["no words"] += 1
        elif not get_content_filter(language).is_allowed(sentence.words):
            skipped["rejected by the content filter"] += 1
        else:
            allowed.append(sentence)
    return allowed
