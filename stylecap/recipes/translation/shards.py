"""A parallel corpus as cached shards of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from pathlib import Path

import numpy as np

from stylecap.data.datasets import PAIRS_PER_SHARD
from stylecap.data.readers.parallel import Pair
from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory


@dataclass(frozen=True)
class TextShard:
    """A file of at most `PAIRS_PER_SHARD` sentence pairs."""

    path: Path
    """Sources and targets on alternate lines."""
    pairs: int
    """The number of pairs."""

    def read_sides(self) -> tuple[list[str], list[str]]:
        """Return the source sentences and the target sentences."""
        lines = self.path.read_bytes().decode().split("\n")
        return lines[::2], lines[1::2]


def write_text_shards(pairs: Iterator[Pair]) -> list[TextShard]:
    """Store `pairs` in the cache, in order, and return their shards."""
    return [_write_text_shard(batch) for batch in batched(pairs, PAIRS_PER_SHARD)]


def read_pairs_by_index(shards: Sequence[TextShard], indices: np.ndarray) -> list[Pair]:
    """Return the pairs at `indices` in the concatenation of `shards`, in ascending index order."""
    pairs = []
    groups = groupby(sorted(indices.tolist()), lambda index: index // PAIRS_PER_SHARD)
    for shard_index, pair_indices in groups:
        sources, targets = shards[shard_index].read_sides()
        offsets = (index % PAIRS_PER_SHARD for index in pair_indices)
        pairs += [(sources[offset], targets[offset]) for offset in offsets]
    return pairs


def _write_text_shard(pairs: Sequence[Pair]) -> TextShard:
    lines = [sentence.replace("\n", " ") for pair in pairs for sentence in pair]
    content = "\n".join(lines).encode(errors="replace")
    path = get_home_directory() / "pairs" / f"{compute_digest(content)}.txt"
    load_or_compute(path, lambda temporary_path: temporary_path.write_bytes(content))
    return TextShard(path, len(pairs))
