"""Content similarity (DLN, Eq. 18): the overlap of a caption's nouns with its references' nouns."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np

from stylecap.evaluation.metrics.java_scorers import METEOR_JAR
from stylecap.evaluation.metrics.ngrams import Tokens
from stylecap.evaluation.metrics.score import Score
from stylecap.text.pos_tagging import get_pos_tag
from stylecap.text.words import lemmatize_word

METRIC_NAMES = "cs", "p", "r", "n_p", "n_r"
"""The F-score, the precision, the recall, and the numerators of the last two."""
WORD_CACHE_SIZE = 2**18


class ContentSimilarity:
    """Scores English captions against the nouns in each image's tokenized `references`."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        self._reference_nouns = [extract_nouns(texts) for texts in references]  # C_S
        self._subjects = list(map(_find_subjects, references))

    def detect_subjects(self, captions: Sequence[Tokens]) -> list[bool]:
        """Return whether each of `captions` has a noun on which its image's references agree."""
        return [
            _count_matches(extract_nouns([caption]), subjects) > 0
            for caption, subjects in zip(captions, self._subjects, strict=True)
        ]

    def compute_scores(self, captions: Sequence[Tokens]) -> dict[str, Score]:
        """Return each of `METRIC_NAMES` as a mean over `captions`, one per image."""
        rows = []
        for caption, reference_nouns in zip(captions, self._reference_nouns, strict=True):
            caption_nouns = extract_nouns([caption])  # C_T
            correct_count = _count_matches(caption_nouns, reference_nouns)
            recalled_count = _count_matches(reference_nouns, caption_nouns)
            precision = correct_count / max(1, len(caption_nouns))
            recall = recalled_count / max(1, len(reference_nouns))
            f_score = 2 * precision * recall / (precision + recall) if precision + recall else 0
            rows.append((f_score, precision, recall, correct_count, recalled_count))
        return dict(zip(METRIC_NAMES, map(Score.from_mean, np.transpose(rows)), strict=True))


def extract_nouns(texts: Iterable[Tokens]) -> set[str]:
    """Return the lemmas of the tokens in `texts` that TextBlob tags as nouns.

    Tokens are lowercase, because the capitals that start lines of verse would be tagged as names.
    """
    return set(filter(None, map(_get_noun_lemma, chain.from_iterable(texts))))


def _find_subjects(references: Sequence[Tokens]) -> set[str]:
    """Return the nouns of at least half of `references` or, if none is, their most frequent."""
    counts = Counter(noun for text in references for noun in extract_nouns([text]))
    min_count = min(len(references) / 2, max(counts.values(), default=0))
    return {noun for noun, count in counts.items() if count >= min_count}


@lru_cache(WORD_CACHE_SIZE)
def _get_noun_lemma(word: str) -> str:
    """Return the lemma of `word`, or an empty string if it is not a noun."""
    is_noun = word != "i" and get_pos_tag(word).startswith("NN")
    return lemmatize_word(word, "en") if is_noun else ""


def _count_matches(nouns: set[str], other_nouns: set[str]) -> int:
    """Count the `nouns` that are in `other_nouns` or are synonyms of one of them."""
    other_senses = frozenset().union(*map(_get_senses, other_nouns))
    return len(nouns) - sum(map(other_senses.isdisjoint, map(_get_senses, nouns)))


@lru_cache(WORD_CACHE_SIZE)
def _get_senses(noun: str) -> frozenset[str]:
    """Return the synset ids of `noun`, and `noun` itself so that unknown words match."""
    return frozenset([noun, *_load_synsets().get(noun, "").split()])


@cache
def _load_synsets() -> dict[str, str]:
    """Return each word's space-separated WordNet synset ids, from METEOR's jar."""
    with zipfile.ZipFile(METEOR_JAR) as jar:
        lines = jar.read("synonym/english.synsets").decode().splitlines()
    return dict(zip(lines[::2], lines[1::2], strict=True))  # words and ids are on alternate lines
