"""The text that a decoder trains on: the plain sentences, then those of each style."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config import CaptionerSettings, ModelType
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.errors import DataError
from stylecap.recipes.captioning.domains import (
    Domain,
    Sentence,
    build_corpus_domain,
    filter_sentences_with_keywords,
    shuffle_sentences,
)
from stylecap.recipes.captioning.keyword_sequences import (
    KeywordSequence,
    StyleText,
    analyze_styles,
)
from stylecap.recipes.captioning.sentence_selection import (
    compute_passage_length,
    select_descriptive_sentences,
    select_passages,
)
from stylecap.text.caption_statistics import CaptionStatistics
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.word_statistics import WordLogRatios, WordStatistics

log = logging.getLogger(__name__)

KEYWORD_MODEL_TYPES: tuple[ModelType, ...] = "keyword_lm", "keyword_lstm"


@dataclass(frozen=True)
class KeywordData:
    """The part of a `StyleDataset` that only keyword models have."""

    vocabulary: KeywordVocabulary
    style_texts: dict[str, StyleText]

    def get_keyword_sequence(self, sentence: Sentence, domain_name: str) -> KeywordSequence:
        """Return the decoder's prompt for `sentence`, which is in the domain `domain_name`."""
        if (style := self.style_texts.get(domain_name)) is None:
            keywords = self.vocabulary.decode(self.vocabulary.encode(sentence.words))
            return KeywordSequence(keywords, [1] * len(keywords))
        return style.get_keyword_sequence(sentence.text)


@dataclass(frozen=True, kw_only=True)
class StyleDataset:
    """The sentences selected for a decoder, and the statistics of their corpora."""

    domains: list[Domain]
    """The decoder's rows: the plain domain, then each style's."""
    plain_domain: Domain
    """`domains[0]` with all of its validation sentences."""
    full_style_domains: list[Domain]
    """Each style's sentences before selection."""
    style_log_ratios: list[WordLogRatios]
    caption_statistics: CaptionStatistics
    keywords: KeywordData | None

    def list_train_texts(self) -> list[str]:
        """Return the text of all training sentences."""
        return [sentence.text for domain in self.domains for sentence in domain.train]

    def with_keyword_vocabulary(self, vocabulary: KeywordVocabulary) -> "StyleDataset":
        """Return a copy with `vocabulary`, which must have the same words as the current one."""
        assert self.keywords
        return replace(self, keywords=replace(self.keywords, vocabulary=vocabulary))


def build_style_dataset(
    plain: Domain,
    corpora: Sequence[StyleCorpus],
    settings: CaptionerSettings,
    base_model: CaptionerArtifact | None = None,
) -> StyleDataset:
    """Select a decoder's text from the `plain` sentences and the style `corpora`.

    `base_model` is a keyword model that the styles are added to. It supplies the keyword
    vocabulary and the caption statistics, so `plain` may be empty.
    """
    language, config = settings.captioning.language, settings.captioning.text
    styles = [
        build_corpus_domain(corpus, language, config.max_candidate_sentences) for corpus in corpora
    ]
    statistics = base_model.caption_statistics if base_model else None
    statistics = statistics or CaptionStatistics.from_captions(_list_train_words(plain))
    style_words = [_list_train_words(style) for style in styles]
    word_statistics = WordStatistics(statistics.counts, style_words)
    style_log_ratios = [
        word_statistics.compute_log_ratios(1 + index) for index in range(len(styles))
    ]

    keywords = None
    if settings.model_type in KEYWORD_MODEL_TYPES:
        vocabulary = _build_keyword_vocabulary(plain, styles, settings, base_model)
        style_texts = analyze_styles(styles, vocabulary, statistics, word_statistics, language)
        selected_domains = [_filter_plain_domain(plain, vocabulary)] + [
            select_descriptive_sentences(style, config.max_sentences)
            for style in style_texts.values()
        ]
        keywords = KeywordData(vocabulary, style_texts)
    else:
        passage_length = compute_passage_length(plain, language)
        selected_domains = [plain] + [
            select_passages(style, log_ratios, passage_length, config.max_sentences, language)
            for style, log_ratios in zip(styles, style_log_ratios, strict=True)
        ]

    for full, selected in zip([plain, *styles], selected_domains, strict=True):
        if full.train:
            log.info("%s: %d of %d sentences.", full.name, len(selected.train), len(full.train))
    valid_count = config.max_validation_sentences
    return StyleDataset(
        domains=[
            replace(domain, valid=shuffle_sentences(domain.valid)[:valid_count])
            for domain in selected_domains
        ],
        plain_domain=selected_domains[0],
        full_style_domains=styles,
        style_log_ratios=style_log_ratios,
        caption_statistics=statistics,
        keywords=keywords,
    )


def _build_keyword_vocabulary(
    plain: Domain,
    styles: Sequence[Domain],
    settings: CaptionerSettings,
    base_model: CaptionerArtifact | None,
) -> KeywordVocabulary:
    """Return a new vocabulary, or that of `base_model` with the inflections in `styles`."""
    language, config = settings.captioning.language, settings.captioning.keywords
    style_counts = _count_train_words(styles)
    if base_model and base_model.keywords:
        new_forms = base_model.keywords.find_new_forms(style_counts, language)
        return base_model.keywords.with_extra_forms(new_forms)
    caption_counts = _count_train_words([plain])
    vocabulary = KeywordVocabulary.from_word_counts(caption_counts, style_counts, language, config)
    if not vocabulary.forms:
        raise DataError(
            f"no content word occurs {config.min_count} times in the captions. "
            "Give more `captions`, or lower `concepts.min_count`."
        )
    return vocabulary


def _filter_plain_domain(plain: Domain, vocabulary: KeywordVocabulary) -> Domain:
    if not plain.train:
        return plain
    skipped = SkipCounts()
    filtered = filter_sentences_with_keywords(plain, set(vocabulary.forms), skipped)
    log_skip_counts(repr(plain.name), skipped)
    return filtered


def _list_train_words(domain: Domain) -> list[list[str]]:
    return [sentence.words for sentence in domain.train]


def _count_train_words(domains: Sequence[Domain]) -> Counter[str]:
    return Counter(
        word for domain in domains for sentence in domain.train for word in sentence.words
    )
