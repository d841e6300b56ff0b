"""The epochs of `BucketBatchSampler`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stylecap.data.samplers import BucketBatchSampler


@given(st.integers(1, 900), st.integers(1, 40), st.booleans())
def test_epoch_contains_each_pair_once(pair_count, batch_size, in_tokens):
    lengths = np.random.default_rng(pair_count).integers(1, 30, (pair_count, 2))
    sampler = BucketBatchSampler.from_lengths(
        np.arange(pair_count), lengths, batch_size, in_tokens=in_tokens
    )
    batch_count = len(np.load(sampler.batch_table_path))
    batches = [sampler.sample_batch(index, seed=0) for index in range(batch_count, 2 * batch_count)]
    assert all(map(len, batches))
    assert sorted(np.concatenate(batches)) == list(range(pair_count))
