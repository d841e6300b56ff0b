"""Stateless samplers: a sample depends only on its index and the seed, so runs resume exactly."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from stylecap.data.arrays import load_mmap_array, store_array

BATCHES_PER_BUCKET = 32  # each epoch shuffles a bucket's pairs among this many micro-batches


@dataclass(frozen=True)
class RowSplit:
    """One domain's rows: `[train_start, valid_start)` train, and `[valid_start, end)` validate."""

    train_start: int
    valid_start: int
    end: int

    def sample_row(self, index: int, seed: int) -> int:
        """Return item `index` of an infinite sequence that has each training row once per epoch."""
        epoch, index_in_epoch = divmod(index, self.valid_start - self.train_start)
        return int(_shuffle_rows(self, seed, epoch)[index_in_epoch])


@lru_cache(256)
def _shuffle_rows(split: RowSplit, seed: int, epoch: int) -> np.ndarray:
    rng = np.random.default_rng([seed, split.train_start, epoch])
    return split.train_start + rng.permutation(split.valid_start - split.train_start)


@dataclass(frozen=True)
class BucketBatchSampler:
    """Sorts pairs into buckets of similar length, and splits each bucket into micro-batches."""

    sorted_indices_path: Path
    batch_table_path: Path
    """A row per micro-batch: its bucket's start and end, its index there, and the batch count."""

    @classmethod
    def from_lengths(
        cls, pair_indices: np.ndarray, lengths: np.ndarray, batch_size: int, *, in_tokens: bool
    ) -> Self:
        """Batch `pair_indices`, whose source and target `lengths` have shape `(pair_count, 2)`.

        `batch_size` counts target tokens if `in_tokens` is true, and pairs otherwise.
        """
        length_bins = np.log2(lengths[:, 1].astype(np.float32) + 1) * 4  # four per octave
        order = np.lexsort((lengths[:, 0], length_bins.astype(np.uint8)))
        costs = lengths[order, 1] + 1 if in_tokens else np.ones(len(pair_indices), np.uint8)
        return cls(store_array(pair_indices[order]), _store_batch_table(costs, batch_size))

    def with_batch_size(self, batch_size: int) -> Self:
        """Return a sampler of the same pairs, with about `batch_size` pairs per micro-batch."""
        costs = np.ones(len(load_mmap_array(self.sorted_indices_path)), np.uint8)
        return replace(self, batch_table_path=_store_batch_table(costs, batch_size))

    def get_epoch(self, index: int) -> int:
        """Return the 0-based epoch of micro-batch `index`."""
        return index // len(load_mmap_array(self.batch_table_path))

    def sample_batch(self, index: int, seed: int) -> np.ndarray:
        """Return the pair indices of micro-batch `index`. An epoch has each pair once."""
        batch_table = load_mmap_array(self.batch_table_path)
        table_index = RowSplit(0, len(batch_table), len(batch_table)).sample_row(index, seed)
        start, end, index_in_bucket, batch_count = batch_table[table_index]
        rng = np.random.default_rng([seed, self.get_epoch(index), start])
        positions = start + rng.permutation(end - start)[index_in_bucket::batch_count]
        return load_mmap_array(self.sorted_indices_path)[positions]


def _store_batch_table(costs: np.ndarray, batch_size: int) -> Path:
    """Store micro-batches in which the pairs' `costs` sum to about `batch_size`."""
    cumulative_costs = np.cumulative_sum(costs, dtype=np.int64, include_initial=True)
    thresholds = np.arange(0, cumulative_costs[-1], BATCHES_PER_BUCKET * batch_size)
    bucket_starts = np.searchsorted(cumulative_costs, thresholds)
    batch_table = []
    for start, end in pairwise(np.unique([*bucket_starts, len(costs)]).tolist()):
        bucket_cost = cumulative_costs[end] - cumulative_costs[start]
        batch_count = int(np.clip(round(bucket_cost / batch_size), 1, end - start))
        batch_table += [(start, end, index, batch_count) for index in range(batch_count)]
    return store_array(np.array(batch_table))
