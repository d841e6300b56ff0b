"""The shuffled keywords on which the keyword reordering model trains."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stylecap.recipes.pivot.reordering import RELATION_ID, shuffle_keywords


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12), st.integers(0, 99))
def test_shuffle_adds_no_keyword_and_removes_relations(lemma_ids, seed):
    shuffled = shuffle_keywords(np.array(lemma_ids), np.random.default_rng(seed)).tolist()
    assert RELATION_ID not in shuffled
    assert not Counter(shuffled) - Counter(lemma_ids)


def test_shuffle_keeps_most_keywords_and_changes_their_order():
    lemma_ids = np.array([2, 3, RELATION_ID, 4, 5, RELATION_ID, 6, 7])
    shuffles = [
        shuffle_keywords(lemma_ids, np.random.default_rng(seed)).tolist() for seed in range(100)
    ]
    assert np.mean([*map(len, shuffles)]) > 5
    assert sum(shuffled != sorted(shuffled) for shuffled in shuffles) > 30
