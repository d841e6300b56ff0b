"""Self-BLEU (Zhu et al., 2018): the similarity of each caption to all the other captions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from stylecap.evaluation.metrics.ngrams import Tokens, count_ngrams
from stylecap.evaluation.metrics.score import Score

MAX_ORDER = 5
SMOOTHING_EPSILON = 0.1
"""The match count of an order with no match, as in Texygen's use of NLTK."""


def compute_self_bleu(captions: Sequence[Tokens]) -> dict[str, Score]:
    """Return `self_bleu_2` to `self_bleu_5`, or nothing for fewer than two `captions`.

    Each is the mean of every caption's BLEU with all the other captions as its references.
    """
    if len(captions) < 2:
        return {}
    counts_by_order = list(count_ngrams(captions, MAX_ORDER))
    match_counts = np.array([_count_clipped_matches(counts) for counts in counts_by_order])
    match_counts[1:] = match_counts[1:].clip(min=SMOOTHING_EPSILON)
    precisions = match_counts / np.maximum([counts.sum(1) for counts in counts_by_order], 1)
    length_counts = Counter(map(len, captions))
    penalty_by_length = {
        length: _compute_brevity_penalty(length, length_counts) for length in length_counts
    }
    penalties = np.array([penalty_by_length[len(caption)] for caption in captions])
    return {
        f"self_bleu_{order}": Score.from_mean(penalties * precisions[:order].prod(0) ** (1 / order))
        for order in range(2, MAX_ORDER + 1)
    }


def _count_clipped_matches(counts: sparse.csr_array) -> np.ndarray:
    """Sum each row of `counts`, (captions, n-grams), clipped to the maximum of the other rows.

    Only the largest count in a column is clipped, and its limit is the second largest.
    """
    entries = counts.tocoo()
    sort_indices = np.lexsort((entries.data, entries.col))  # by n-gram, then by count
    caption_indices, ngram_ids = entries.row[sort_indices], entries.col[sort_indices]
    sorted_counts = entries.data[sort_indices]
    has_successor = np.append(ngram_ids[1:] == ngram_ids[:-1], False)[: len(sorted_counts)]
    predecessor_counts = np.roll(sorted_counts * has_successor, 1)
    clipped_counts = np.where(has_successor, sorted_counts, predecessor_counts)
    return np.bincount(caption_indices, clipped_counts, counts.shape[0]).astype(float)


def _compute_brevity_penalty(length: int, length_counts: Counter[int]) -> float:
    """Return the penalty of a caption of `length`, which is itself one of `length_counts`."""
    other_lengths = length_counts - Counter([length])
    closest_length = min(other_lengths, key=lambda other: (abs(other - length), other))
    return min(1, np.exp(1 - closest_length / length)) if length else 0
