"""Word alignment with IBM Model 1, in both directions and by agreement (Liang et al., 2006).

A link is a source position and a target position in the same sentence pair. Its type is its two
words. Positions index the concatenation of all sentences of one side.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

Sentences = Sequence[Sequence[str]]

NUM_EM_ITERATIONS = 6
NULL_ALIGNMENT_WEIGHT = 0.5
"""The score of leaving a word unaligned, as a multiple of its unigram probability."""
SMOOTHING_COUNT = 1.0  # keeps a rare word from aligning to every word of its pair (Moore, 2004)
MIN_AGREEMENT = 0.3


def align_words(sources: Sentences, targets: Sentences) -> np.ndarray:
    """Return, for each target position, the aligned source position, or -1 if there is none."""
    source_ids, target_ids = _assign_word_ids(sources), _assign_word_ids(targets)
    source_positions, target_positions = _enumerate_links(
        np.array([*map(len, sources)]), np.array([*map(len, targets)])
    )
    target_vocabulary_size = target_ids.max() + 1
    link_keys = source_ids[source_positions] * target_vocabulary_size + target_ids[target_positions]
    type_keys, link_types = np.unique(link_keys, return_inverse=True)
    type_source_ids, type_target_ids = np.divmod(type_keys, target_vocabulary_size)
    type_counts: np.ndarray = np.bincount(link_types)
    for _ in range(NUM_EM_ITERATIONS):
        target_given_source = _compute_conditionals(type_source_ids, type_counts)
        source_given_target = _compute_conditionals(type_target_ids, type_counts)
        forward = _compute_posteriors(target_given_source[link_types], target_positions, target_ids)
        backward = _compute_posteriors(
            source_given_target[link_types], source_positions, source_ids
        )
        agreement = np.sqrt(forward * backward)
        type_counts = np.bincount(link_types, agreement)
    (links,) = (agreement > MIN_AGREEMENT).nonzero()
    links = links[agreement[links].argsort(kind="stable")]
    alignment = np.full(len(target_ids), -1)
    alignment[target_positions[links]] = source_positions[links]  # the best link is written last
    return alignment


def _assign_word_ids(sentences: Sentences) -> np.ndarray:
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(word, len(ids)) for word in chain.from_iterable(sentences)])


def _enumerate_links(
    source_lengths: np.ndarray, target_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source position and the target position of every link."""
    # These three have an element for each target position.
    link_counts = source_lengths.repeat(target_lengths)
    source_starts = (source_lengths.cumsum() - source_lengths).repeat(target_lengths)
    link_starts = link_counts.cumsum() - link_counts
    target_positions = np.arange(len(link_counts)).repeat(link_counts)
    offsets = (source_starts - link_starts)[target_positions]
    return np.arange(len(target_positions)) + offsets, target_positions


def _compute_conditionals(word_ids: np.ndarray, type_counts: np.ndarray) -> np.ndarray:
    """Return the probability of each link type, given its word in `word_ids` (the M step)."""
    word_totals = np.bincount(word_ids, type_counts) + SMOOTHING_COUNT
    return (type_counts / word_totals[word_ids]).astype(np.float32)


def _compute_posteriors(
    probabilities: np.ndarray, positions: np.ndarray, word_ids: np.ndarray
) -> np.ndarray:
    """Return the posterior that each link generated the word at its position (the E step).

    `probabilities` and `positions` have an element for each link, and `word_ids` for each position.
    """
    null_scores = NULL_ALIGNMENT_WEIGHT * np.bincount(word_ids)[word_ids] / len(word_ids)
    totals = np.bincount(positions, probabilities, len(word_ids)) + null_scores
    return probabilities / totals.astype(np.float32)[positions]
