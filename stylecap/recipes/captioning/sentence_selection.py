"""The selection of the style sentences that a decoder trains on."""

import math
from collections.abc import Sequence
from itertools import batched
from statistics import median

import numpy as np
import regex
import sentencex

from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.recipes.captioning.domains import (
    MAX_CAPTION_WORDS,
    MIN_CAPTION_WORDS,
    Domain,
    Sentence,
    shuffle_sentences,
)
from stylecap.recipes.captioning.keyword_sequences import StyleText
from stylecap.text.word_statistics import WordLogRatios
from stylecap.text.words import get_function_words

PASSAGE_LENGTH_SAMPLE_SIZE = 1000
MAX_FALLBACK_WORDS = 4 * MAX_CAPTION_WORDS

_NON_CAPTION_PATTERN = regex.compile(r"[\"()\d]|(?<!\w)'|^\W")


def select_descriptive_sentences(style: StyleText, max_sentences: int) -> Domain:
    """Return the `max_sentences` sentences of `style` that best train a keyword decoder.

    The validation sentences are reduced in the same proportion.
    """
    skipped = SkipCounts()
    train, valid = (
        _rank_sentences(_filter_caption_like_sentences(sentences, style, skipped), style)
        for sentences in (style.candidates.train, style.candidates.valid)
    )
    skipped["over the writing.sentences limit"] += len(train[max_sentences:])
    log_skip_counts(repr(style.candidates.name), style.skipped + skipped)
    selected_fraction = min(1, max_sentences / len(train))
    valid_count = max(1, round(selected_fraction * len(valid)))
    return Domain(style.candidates.name, train[:max_sentences], valid[:valid_count])


def compute_passage_length(plain: Domain, language: str) -> int:
    """Return the median number of sentences in a description of `plain`."""
    sample = plain.train[:PASSAGE_LENGTH_SAMPLE_SIZE]
    return round(median(len(sentencex.segment(language, caption.text)) for caption in sample))


def select_passages(
    style: Domain, log_ratios: WordLogRatios, passage_length: int, max_passages: int, language: str
) -> Domain:
    """Return at most `max_passages` passages of `passage_length` sentences, for a DLN decoder.

    The passages of `style` with the most words that `log_ratios` mark as typical of the plain
    captions come first. The validation passages are reduced in the same proportion.
    """
    selected_fraction = max_passages / len(style.train)
    function_words, skipped = get_function_words(language), SkipCounts()

    def score_caption_similarity(passage: Sentence) -> float:
        content_words = set(passage.words) - function_words
        score = sum(max(0, -log_ratios.score_words([word])) for word in content_words)
        return score / len(passage.words) ** 0.5

    def select_from_split(sentences: list[Sentence]) -> list[Sentence]:
        short_sentences = [
            sentence for sentence in sentences if len(sentence.words) <= MAX_CAPTION_WORDS
        ] or sentences
        skipped[f"over {MAX_CAPTION_WORDS} words"] += len(sentences) - len(short_sentences)
        passages = [_join_sentences(group) for group in batched(short_sentences, passage_length)]
        limit = math.ceil(selected_fraction * len(sentences))
        skipped["passage over the writing.sentences limit"] += max(0, len(passages) - limit)
        ranked = sorted(shuffle_sentences(passages), key=score_caption_similarity, reverse=True)
        return ranked[:limit]

    domain = Domain(style.name, select_from_split(style.train), select_from_split(style.valid))
    log_skip_counts(repr(style.name), skipped)
    return domain


def _join_sentences(sentences: Sequence[Sentence]) -> Sentence:
    text = " ".join(sentence.text for sentence in sentences)
    return Sentence(text, [word for sentence in sentences for word in sentence.words])


def _filter_caption_like_sentences(
    sentences: list[Sentence], style: StyleText, skipped: SkipCounts
) -> list[Sentence]:
    """Return the `sentences` that could be captions, unlike fragments of dialogue.

    If at most a tenth could, only very long ones are removed. The result is never empty.
    """
    reasons = [_get_skip_reason(sentence, style) for sentence in sentences]
    if reasons.count(None) <= len(sentences) / 10:
        reasons = [
            f"over {MAX_FALLBACK_WORDS} words" if len(sentence.words) > MAX_FALLBACK_WORDS else None
            for sentence in sentences
        ]
    if all(reasons):
        return sentences
    skipped.update(filter(None, reasons))
    return [sentence for sentence, reason in zip(sentences, reasons, strict=True) if not reason]


def _get_skip_reason(sentence: Sentence, style: StyleText) -> str | None:
    if not MIN_CAPTION_WORDS <= len(sentence.words) <= MAX_CAPTION_WORDS:
        return f"under {MIN_CAPTION_WORDS} or over {MAX_CAPTION_WORDS} words"
    if not style.proper_names.isdisjoint(sentence.words):
        return "contains a name"
    if _NON_CAPTION_PATTERN.search(sentence.text):
        return "contains a digit, quotation, parenthesis or leading punctuation"
    if "\n" not in sentence.text and style.is_verse:
        return "prose in a verse style"
    return None


def _rank_sentences(sentences: list[Sentence], style: StyleText) -> list[Sentence]:
    """Sort `sentences`, best first, by visual content and typicality for `style`."""
    sequences = [style.get_keyword_sequence(sentence.text) for sentence in sentences]
    visual_totals = np.array(
        [sum(style.visual_scores.get(word, 0) for word in sequence.words) for sequence in sequences]
    )
    visual_density = visual_totals / np.sqrt([len(sentence.words) for sentence in sentences])
    style_log_odds = style.compute_log_odds([sentence.words for sentence in sentences])
    scores = visual_density.clip(max=1.2) + style_log_odds.clip(-2, 4) / 12
    return [sentences[index] for index in np.argsort(-scores, kind="stable")]
