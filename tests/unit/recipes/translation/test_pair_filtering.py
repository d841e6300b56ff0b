"""Filtering and splitting sentence pairs."""

import numpy as np

from stylecap.config.translator import CorpusConfig
from stylecap.recipes.translation.filtering import filter_pairs


def test_dropped_pairs_are_counted_and_validation_sentences_are_excluded():
    lengths = np.array([[5, 5], [0, 5], [500, 400], [2, 60], [5, 5], [5, 6], [6, 5], [7, 7]])
    hashes = np.array([[1, 1], [2, 2], [3, 3], [4, 4], [1, 1], [90, 5], [6, 91], [7, 7]], np.uint64)
    splits = filter_pairs(lengths, hashes, np.array([[90, 91]], np.uint64), CorpusConfig())
    assert sorted(splits.train) == [0, 7]
    assert list(splits.dropped.values()) == [1, 1, 1, 1, 2]


def test_large_corpus_has_disjoint_validation_and_test_splits():
    hashes = np.random.default_rng(0).integers(0, 2**63, (2000, 2), np.uint64)
    splits = filter_pairs(np.full((2000, 2), 9), hashes, None, CorpusConfig(held_out=20))
    assert (len(splits.valid), len(splits.test)) == (20, 20)
    assert sorted([*splits.train, *splits.valid, *splits.test]) == list(range(2000))
