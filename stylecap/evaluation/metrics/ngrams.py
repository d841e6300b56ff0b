"""Vectorized n-gram counting over many tokenized texts."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import sparse

Tokens = Sequence[str]
"""One tokenized text."""


def count_ngrams(texts: Sequence[Tokens], max_order: int) -> Iterator[sparse.csr_array]:
    """Yield the counts in `texts`, (texts, distinct n-grams), for n from 1 to `max_order`."""
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(chain(*texts)))}
    token_ids = np.fromiter(map(vocabulary.__getitem__, chain(*texts)), np.int64)
    text_indices = np.arange(len(texts)).repeat([len(text) for text in texts])
    start_positions, ngram_ids = np.arange(len(token_ids)), token_ids
    for order in range(1, max_order + 1):
        shape = len(texts), ngram_ids.max(initial=0) + 1
        coordinates = text_indices[start_positions], ngram_ids
        yield sparse.csr_array((np.ones(len(start_positions)), coordinates), shape)

        # Extend each n-gram by the next token of the same text, and renumber the results densely.
        next_text_indices = np.append(text_indices, [-1] * order)[start_positions + order]
        is_extensible = next_text_indices == text_indices[start_positions]
        start_positions = start_positions[is_extensible]
        keys = ngram_ids[is_extensible] * len(vocabulary) + token_ids[start_positions + order]
        ngram_ids = np.unique(keys, return_inverse=True)[1]
