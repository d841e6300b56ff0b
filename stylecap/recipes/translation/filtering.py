"""Filtering a parallel corpus, and splitting it into training, validation and test pairs."""

from dataclasses import dataclass

import numpy as np

from stylecap.config.translator import CorpusConfig

HELD_OUT_FRACTION = 0.02
MIN_TEST_SPLIT_RATIO = 100  # a corpus of this many times `max_held_out_pairs` gets a test split
LENGTH_RATIO_OFFSET = 5  # tokens added to each side, so that short sentences may differ by more


@dataclass(frozen=True)
class FilteredPairs:
    """The pair indices of each split, and the number of pairs that were dropped for each reason."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
    dropped: dict[str, int]


def filter_pairs(
    lengths: np.ndarray, hashes: np.ndarray, valid_hashes: np.ndarray | None, config: CorpusConfig
) -> FilteredPairs:
    """Drop unusable and duplicate pairs, and split the rest.

    `lengths` and `hashes` are (num_pairs, 2), for the source and the target. `valid_hashes` are
    those of a separate validation set, if any; the validation split is then empty. No training pair
    shares a sentence with a held-out pair.
    """
    keep_mask, dropped_counts = np.ones(len(lengths), bool), {}

    def drop_pairs(reason: str, drop_mask: np.ndarray) -> None:
        dropped_counts[reason] = int(np.count_nonzero(keep_mask & drop_mask))
        keep_mask[drop_mask] = False

    shorter, longer = np.minimum(*lengths.T), np.maximum(*lengths.T)
    drop_pairs("empty or malformed", shorter == 0)
    drop_pairs("overlong", longer > config.max_length)
    drop_pairs(
        "mismatched in length",
        longer + LENGTH_RATIO_OFFSET > config.max_length_ratio * (shorter + LENGTH_RATIO_OFFSET),
    )
    indices = _deduplicate_pairs(keep_mask.nonzero()[0].astype(np.uint32), hashes)
    is_first_occurrence = np.zeros_like(keep_mask)
    is_first_occurrence[indices] = True
    drop_pairs("duplicate", ~is_first_occurrence)

    split_size = min(config.max_held_out_pairs, max(1, round(HELD_OUT_FRACTION * len(indices))))
    valid_size = split_size if valid_hashes is None else 0
    test_size = (
        split_size if len(indices) >= MIN_TEST_SPLIT_RATIO * config.max_held_out_pairs else 0
    )
    valid_indices, test_indices = indices[:valid_size], indices[valid_size:][:test_size]
    keep_mask[valid_indices] = keep_mask[test_indices] = False
    if valid_hashes is None:
        valid_hashes = hashes[valid_indices]
    held_out_hashes = np.concatenate([valid_hashes, hashes[test_indices]])
    drop_pairs(
        "sharing a held-out sentence",
        _is_in(hashes[:, 0], held_out_hashes[:, 0]) | _is_in(hashes[:, 1], held_out_hashes[:, 1]),
    )
    return FilteredPairs(indices[keep_mask[indices]], valid_indices, test_indices, dropped_counts)


def _deduplicate_pairs(indices: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return the first of `indices` for each distinct pair, sorted by hash.

    That order shuffles the pairs identically, however the file was sorted.
    """
    keys = (hashes[:, 0] * np.uint64(3) + hashes[:, 1])[indices]
    indices = indices[keys.argsort(kind="stable")]
    keys.sort()
    return indices[np.append(True, keys[1:] != keys[:-1])[: len(indices)]]


def _is_in(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return `np.isin(values, candidates)` without sorting `values`, which is much larger."""
    if not len(candidates):
        return np.zeros(len(values), bool)
    candidates = np.sort(candidates)
    return candidates.take(np.searchsorted(candidates, values), mode="clip") == values
