"""Word alignment."""

from itertools import chain, permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stylecap.text.alignment import align_words

sentences = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=5)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=8))
def test_words_are_aligned_only_within_their_pair(pairs):
    # A repeated one-word pair is unambiguous, so at least its words must be aligned.
    sources, targets = zip(*pairs, *[(["x"], ["y"])] * 5, strict=True)
    source_pair_indices, target_pair_indices = (
        np.arange(len(side)).repeat([*map(len, side)]) for side in (sources, targets)
    )
    alignment = align_words(sources, targets)
    assert (alignment[-5:] >= 0).all()
    assert (source_pair_indices[alignment] == target_pair_indices)[alignment >= 0].all()


def test_reordered_words_are_aligned_to_their_translations():
    sources = list(permutations("abcdef", 3))
    targets = [[word.upper() for word in reversed(source)] for source in sources]
    source_words, alignment = list(chain(*sources)), align_words(sources, targets)
    assert (alignment >= 0).all()
    assert [source_words[position].upper() for position in alignment] == list(chain(*targets))
