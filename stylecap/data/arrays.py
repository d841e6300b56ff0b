"""Content-addressed arrays in the cache, which workers read through memory maps."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike

from stylecap.io.cache_files import load_or_compute
from stylecap.io.hashing import compute_digest
from stylecap.io.paths import get_home_directory


def store_array(array: np.ndarray) -> Path:
    """Write `array` to the cache unless it is there already, and return its path."""
    digest = compute_digest(array.shape, array.dtype.str, array.tobytes())
    path = get_home_directory() / "arrays" / f"{digest}.npy"
    return load_or_compute(path, lambda temporary_path: save_array(temporary_path, array))


def save_array(path: Path, array: np.ndarray) -> None:
    """Write `array` to `path`. On a full disk, `np.save(path)` would raise without an errno."""
    np.save(buffer := io.BytesIO(), array)
    path.write_bytes(buffer.getvalue())
    load_mmap_array.cache_clear()  # it may hold the corrupt file that this one replaces


def store_weights(weights: dict[str, np.ndarray]) -> Path:
    """Write `weights` to the cache as a safetensors file, and return its path."""
    content = safetensors.numpy.save(weights)
    path = get_home_directory() / "arrays" / f"{compute_digest(content)}.safetensors"
    return load_or_compute(path, lambda temporary_path: temporary_path.write_bytes(content))


@lru_cache(512)
def load_mmap_array(path: Path) -> np.ndarray:
    """Return a read-only memory map of the .npy file `path`."""
    return np.asarray(np.load(path, mmap_mode="r"))


@dataclass(frozen=True)
class RaggedArray:
    """Variable-length rows of ids, stored as flat values and `row_count + 1` offsets."""

    offsets_path: Path
    values_path: Path

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], dtype: DTypeLike = np.int32) -> Self:
        """Store `rows` in the cache, with values of `dtype`."""
        offsets = np.cumsum([0, *map(len, rows)])
        return cls(store_array(offsets), store_array(np.fromiter(chain(*rows), dtype, offsets[-1])))

    def read_rows(self, indices: Iterable[int]) -> list[np.ndarray]:
        """Return the rows at `indices`, as views of the memory map."""
        offsets, values = load_mmap_array(self.offsets_path), load_mmap_array(self.values_path)
        row_indices = np.fromiter(indices, int)
        starts, ends = offsets[row_indices].tolist(), offsets[row_indices + 1].tolist()
        return [*map(values.__getitem__, map(slice, starts, ends))]
