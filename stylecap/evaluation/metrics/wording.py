"""Wording defects that n-gram overlap metrics miss."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import regex

from stylecap.evaluation.metrics.segmentation import (
    is_character_level,
    is_unspaced,
    remove_word_spacing,
    segment_words,
)
from stylecap.text.normalization import is_complete_sentence

PHRASE_LENGTH, RARE_NGRAM_LENGTH, COPIED_NGRAM_LENGTH = 3, 4, 6  # words
CHARACTERS_PER_WORD = 3  # scales those lengths where a token is a character
# Thai and Lao end a sentence without punctuation.
_UNSPACED_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}។།\p{Thai}\p{Lao}][\"')”»」』）]?$")

Ngram = tuple[str, ...]


def detect_degenerate_captions(captions: Sequence[str], language: str) -> dict[str, list[bool]]:
    """Return whether each of `captions` repeats a phrase, and whether it is truncated."""
    phrases = (_list_ngrams(caption, language, PHRASE_LENGTH) for caption in captions)
    return {
        "repeating": [len(set(ngrams)) < len(ngrams) for ngrams in phrases],
        "unfinished": [not _is_complete(caption, language) for caption in captions],
    }


def find_most_common_trigram(captions: Sequence[str], language: str) -> tuple[str, float]:
    """Return the phrase that most `captions` contain, and the fraction that contain it."""
    phrase_counts = Counter(
        phrase
        for caption in captions
        for phrase in dict.fromkeys(_list_ngrams(caption, language, PHRASE_LENGTH))
    )
    return _format_most_common(phrase_counts, len(captions), language)


def find_most_common_opening(captions: Sequence[str], language: str) -> tuple[str, float]:
    """Return the phrase that most `captions` start with, and the fraction that start with it."""
    openings = (_list_ngrams(caption, language, PHRASE_LENGTH)[:1] for caption in captions)
    return _format_most_common(Counter(chain.from_iterable(openings)), len(captions), language)


def detect_rare_phrases(
    captions: Sequence[str], corpus: Sequence[str], plain_captions: Sequence[str], language: str
) -> list[bool]:
    """Return whether each of `captions` has a 4-gram that is once in `corpus`, and is not plain."""

    def iterate_ngrams(texts: Sequence[str]) -> Iterator[Ngram]:
        for text in texts:
            yield from _list_ngrams(text, language, RARE_NGRAM_LENGTH)

    candidates = set(iterate_ngrams(captions))
    counts = Counter(filter(candidates.__contains__, iterate_ngrams(corpus)))
    rare_ngrams = {ngram for ngram, count in counts.items() if count == 1}
    rare_ngrams.difference_update(iterate_ngrams(plain_captions))
    return [not rare_ngrams.isdisjoint(iterate_ngrams([caption])) for caption in captions]


def compute_copy_rates(
    captions: Sequence[str], corpus: Sequence[str], language: str
) -> dict[str, np.ndarray]:
    """Return two measures, for each of `captions`, of copying from the sentences in `corpus`.

    `copied` is the fraction of its tokens inside an n-gram of `COPIED_NGRAM_LENGTH` words that
    occurs in `corpus`. `recited` is whether it exactly matches a sentence.
    """
    caption_tokens = [tuple(segment_words(caption, language)) for caption in captions]
    sentences = {tuple(segment_words(sentence, language)) for sentence in corpus}

    def list_long_ngrams(tokens: Ngram) -> list[Ngram]:
        return _slice_ngrams(tokens, language, COPIED_NGRAM_LENGTH)

    caption_ngrams = set(chain.from_iterable(map(list_long_ngrams, caption_tokens)))
    corpus_ngrams = chain.from_iterable(map(list_long_ngrams, sentences))
    copied_ngrams = caption_ngrams.intersection(corpus_ngrams)

    def compute_copied_fraction(tokens: Ngram) -> float:
        copied_indices = {
            index
            for start, ngram in enumerate(list_long_ngrams(tokens))
            if ngram in copied_ngrams
            for index in range(start, start + len(ngram))
        }
        return len(copied_indices) / max(1, len(tokens))

    return {
        "copied": np.array([*map(compute_copied_fraction, caption_tokens)]),
        "recited": np.array([tokens in sentences for tokens in caption_tokens]),
    }


def _format_most_common(
    phrase_counts: Counter[Ngram], caption_count: int, language: str
) -> tuple[str, float]:
    phrase, count = phrase_counts.most_common(1)[0] if phrase_counts else ((), 0)
    separator = "" if is_character_level("".join(phrase), language) else " "
    return separator.join(phrase), count / caption_count


def _is_complete(caption: str, language: str) -> bool:
    if is_unspaced(caption):
        return _UNSPACED_SENTENCE_END.search(remove_word_spacing(caption)) is not None
    return is_complete_sentence(caption, language)


def _list_ngrams(text: str, language: str, word_count: int) -> list[Ngram]:
    return _slice_ngrams(tuple(segment_words(text, language)), language, word_count)


def _slice_ngrams(tokens: Ngram, language: str, word_count: int) -> list[Ngram]:
    scale = CHARACTERS_PER_WORD if is_character_level("".join(tokens), language) else 1
    length = word_count * scale
    return [tokens[start : start + length] for start in range(len(tokens) - length + 1)]
