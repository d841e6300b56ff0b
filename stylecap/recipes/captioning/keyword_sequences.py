"""The keyword sequences of style sentences, from which a keyword decoder learns to generate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random

import numpy as np
import regex

from stylecap.data.readers.skipped import SkipCounts
from stylecap.recipes.captioning.domains import (
    Domain,
    filter_sentences_with_keywords,
)
from stylecap.text.caption_statistics import CaptionStatistics
from stylecap.text.content_filter import get_content_filter
from stylecap.text.keywords import KeywordMatcher, KeywordVocabulary
from stylecap.text.word_statistics import WordStatistics
from stylecap.text.words import get_function_words, get_relation_words, split_words

MIN_VISUAL_SCORE = 0.6
"""The visual score from which a word counts as a claim about an image."""
RANDOM_RELATION_PROBABILITY = 0.4
"""How often a random relation separates two keywords of a style's sentence.

Plain prompts have more relations. The decoder would infer the domain from that, not from its norms.
"""
MIN_NAME_CAPITALIZATION_RATIO = 8

_MID_SENTENCE_WORD_PATTERN = regex.compile(r"(?<=(?:[\p{L},;]|\b(?:Mrs?|Dr|St)\.) )\p{L}+")


@dataclass(frozen=True)
class KeywordSequence:
    """The decoder's prompt for one sentence."""

    words: list[str]
    """The sentence's content words, in order."""
    keep_probabilities: list[float]
    """The probability that each of `words` is in a training prompt, before dropout."""


@dataclass(frozen=True, kw_only=True)
class StyleText:
    """One style's sentences, analyzed as if they were captions of unseen images."""

    language: str
    domain_index: int
    """The style's index in `word_statistics`, in which 0 is the plain captions."""
    word_statistics: WordStatistics
    matcher: KeywordMatcher
    candidates: Domain
    """The sentences that have a keyword."""
    skipped: SkipCounts
    """The counts of the sentences that are not in `candidates`."""
    proper_names: set[str]
    visual_scores: dict[str, float]
    """For each keyword, from 0 to 1: how specific it is to descriptions of images."""
    visual_words: set[str]
    """All forms of the keywords that make a claim about an image."""
    _sequence_cache: dict[str, KeywordSequence] = field(default_factory=dict)

    @cached_property
    def is_verse(self) -> bool:
        """Whether the style's sentences have line breaks."""
        return self.candidates.is_verse

    def get_keyword_sequence(self, sentence: str) -> KeywordSequence:
        """Return the keyword sequence of `sentence`, which is computed once."""
        if sentence not in self._sequence_cache:
            self._sequence_cache[sentence] = self._extract_keyword_sequence(sentence)
        return self._sequence_cache[sentence]

    def compute_log_odds(self, texts: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the log-odds that each of the tokenized `texts` is in this style."""
        return self.word_statistics.compute_log_odds(self.domain_index, texts)

    def _extract_keyword_sequence(self, sentence: str) -> KeywordSequence:
        """Keep only what an image could yield, so that the decoder learns to supply the rest."""
        function_words, random = get_function_words(self.language), Random(sentence)
        claims = get_content_filter(self.language).factual_claims
        keywords: list[str] = []
        probabilities: list[float] = []
        follows_keyword = False
        for word in split_words(sentence, self.language):
            if word in get_relation_words(self.language) and follows_keyword:
                keywords.append(word)
                probabilities.append(1)
                follows_keyword = False
            elif word not in function_words and (
                word in self.visual_words or claims.has_word(word)
            ):
                if follows_keyword and self._relation_words:
                    keywords.append(random.choice(self._relation_words))
                    probabilities.append(RANDOM_RELATION_PROBABILITY)
                keywords.append(self.matcher.match_word(word, random))
                probabilities.append(1)
                follows_keyword = True
        return KeywordSequence(keywords, probabilities)

    @cached_property
    def _relation_words(self) -> list[str]:
        return sorted(get_relation_words(self.language).intersection(self.matcher.vocabulary.words))


def analyze_styles(
    domains: Sequence[Domain],
    vocabulary: KeywordVocabulary,
    caption_statistics: CaptionStatistics,
    word_statistics: WordStatistics,
    language: str,
) -> dict[str, StyleText]:
    """Return a `StyleText` for each of the style `domains`, by name.

    `word_statistics` covers the plain captions, then `domains` in order.
    """
    matcher = KeywordMatcher(vocabulary, caption_statistics.counts)
    proper_names = _find_proper_names(domains, caption_statistics.counts)
    style_texts = {}
    for domain_index, domain in enumerate(domains, 1):
        visual_scores = _compute_visual_scores(vocabulary, word_statistics, domain_index)
        visual_words = {
            form
            for keyword, forms in vocabulary.forms.items()
            if visual_scores[keyword] >= MIN_VISUAL_SCORE
            for form in forms
        }
        skipped = SkipCounts()
        style_texts[domain.name] = StyleText(
            language=language,
            domain_index=domain_index,
            word_statistics=word_statistics,
            matcher=matcher,
            candidates=filter_sentences_with_keywords(domain, matcher.words, skipped),
            skipped=skipped,
            proper_names=proper_names,
            visual_scores=visual_scores,
            visual_words=visual_words,
        )
    return style_texts


def _find_proper_names(domains: Sequence[Domain], caption_counts: Counter[str]) -> set[str]:
    """Return, in lower case, the words that are nearly always capitalized in mid-sentence."""
    text = "\n".join(sentence.text for domain in domains for sentence in domain.train)
    style_counts = Counter(_MID_SENTENCE_WORD_PATTERN.findall(text))
    total_counts = style_counts + caption_counts
    names = {
        word.lower()
        for word, count in style_counts.items()
        if word.istitle()
        and len(word) > 1
        and count > MIN_NAME_CAPITALIZATION_RATIO * total_counts[word.lower()]
    }
    return names | {f"{name}'s" for name in names}


def _compute_visual_scores(
    vocabulary: KeywordVocabulary, word_statistics: WordStatistics, domain_index: int
) -> dict[str, float]:
    """Return 1 for a keyword that captions use as often as the style; less for `old` or `went`."""
    scores = {}
    for keyword, forms in vocabulary.forms.items():
        word_ids = [
            word_statistics.word_ids[form] for form in forms if form in word_statistics.word_ids
        ]
        form_rates = word_statistics.rates[np.ix_([0, domain_index], word_ids)]
        plain_rate, style_rate = form_rates.sum(1) + 1e-6
        scores[keyword] = min(1, float(np.sqrt(plain_rate / style_rate)))
    return scores
