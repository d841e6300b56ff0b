"""Padding removal and bucketing.

A CPU is fastest without padding. A GPU is fastest with few distinct shapes, since each shape needs
its own CUDA graph.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor


class TokenLayout(NamedTuple):
    """Converts between padded (batch_size, length, ...) and unpadded (num_tokens, ...) tensors."""

    padded_shape: torch.Size  # (batch_size, length)
    token_indices: Tensor | None = None  # (num_tokens,) flat positions; `None` keeps all positions
    pad_to_multiple_of: int = 1  # applies to `num_tokens` if `token_indices` is `None`

    @classmethod
    def from_mask(cls, mask: Tensor, pad_to_multiple_of: int = 1) -> Self:
        """Return the layout of `mask`, (batch_size, length), which is false at padding.

        On a CPU it keeps the true positions in order, then any available padding positions up to a
        multiple of `pad_to_multiple_of`. On a GPU it keeps every position.
        """
        if mask.is_cuda:
            return cls(mask.shape)
        num_tokens = _round_up_to_multiple(count_unpadded_tokens(mask), pad_to_multiple_of)
        return cls(mask.shape, (~mask).flatten().argsort(stable=True)[:num_tokens])

    def unpad(self, padded: Tensor) -> Tensor:
        """Convert `padded`, (batch_size, length, ...), to (num_tokens, ...)."""
        flattened = padded.flatten(0, 1)
        if self.token_indices is not None:
            return flattened.index_select(0, self.token_indices)
        if extra_count := -len(flattened) % self.pad_to_multiple_of:
            return torch.cat([flattened, flattened.new_zeros(extra_count, *flattened.shape[1:])])
        return flattened

    def pad(self, unpadded: Tensor) -> Tensor:
        """Convert `unpadded`, (num_tokens, ...), to (batch_size, length, ...), filling with 0."""
        position_count = self.padded_shape.numel()
        if self.token_indices is not None:
            flattened = unpadded.new_zeros(position_count, *unpadded.shape[1:])
            flattened.index_copy_(0, self.token_indices, unpadded)
        else:
            flattened = unpadded[:position_count] if len(unpadded) > position_count else unpadded
        return flattened.unflatten(0, self.padded_shape)


def count_unpadded_tokens(mask: Tensor) -> int:
    """Return `num_tokens` of `TokenLayout.from_mask(mask)`, without synchronizing with a GPU."""
    return mask.numel() if mask.is_cuda else int(mask.sum())


def round_up_to_bucket(length: int, buckets_per_octave: int) -> int:
    """Round `length` up to a bucket boundary, to limit the number of CUDA graph shapes.

    With `buckets_per_octave=4`, lengths from 33 to 64 map to 40, 48, 56 or 64.
    """
    bucket_size = max(1, 2 ** length.bit_length() // (2 * buckets_per_octave))
    return _round_up_to_multiple(length, bucket_size)


def pad_to_bucket(tensor: Tensor, padding_value: float, buckets_per_octave: int = 4) -> Tensor:
    """Pad the last dimension of `tensor` with `padding_value`, up to a bucket boundary."""
    length = tensor.shape[-1]
    padding_size = round_up_to_bucket(length, buckets_per_octave) - length
    return F.pad(tensor, (0, padding_size), value=padding_value)


def _round_up_to_multiple(value: int, multiple: int) -> int:
    return value + -value % multiple
