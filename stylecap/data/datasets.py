"""Tokenized parallel corpora, read by index from memory-mapped arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stylecap.data.arrays import RaggedArray, load_mmap_array
from stylecap.data.samplers import BucketBatchSampler

PAIRS_PER_SHARD = 100_000


@dataclass(frozen=True)
class TokenizedPairs:
    """The tokens of a corpus. In each shard, a source's row is followed by its target's."""

    shards: tuple[RaggedArray, ...]

    def read_pairs(self, pair_indices: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the source and the target token ids of the pairs at `pair_indices`."""
        shard_indices, local_indices = np.divmod(pair_indices, PAIRS_PER_SHARD)
        rows = []
        for shard_index in np.unique(shard_indices):
            row_indices = 2 * local_indices[shard_indices == shard_index, None] + [0, 1]
            rows += self.shards[shard_index].read_rows(row_indices.flat)
        # `rows` is grouped by shard; the inverse permutation restores the requested order.
        positions = (2 * shard_indices.argsort(kind="stable").argsort()).tolist()
        sources = [rows[position] for position in positions]
        targets = [rows[position + 1] for position in positions]
        return sources, targets


@dataclass(frozen=True)
class TranslationDataset:
    """The training pairs, their batch sampler and the validation pairs that a worker reads."""

    train: TokenizedPairs
    sampler: BucketBatchSampler
    valid: TokenizedPairs
    valid_indices_path: Path
    target_counts_path: Path

    def read_validation_pairs(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the source and the target token ids of the validation set."""
        return self.valid.read_pairs(load_mmap_array(self.valid_indices_path))
