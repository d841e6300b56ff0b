"""The collation of token sequences into padded batches."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from stylecap.text.special_tokens import END_ID, PAD_ID, START_ID

TokenIds = Sequence[int] | np.ndarray


def pad_sequences(
    sequences: Sequence[TokenIds], prefix: TokenIds = (), suffix: TokenIds = ()
) -> Tensor:
    """Return a (batch_size, length) tensor of `sequences`, right-padded with `PAD_ID`.

    Each row is `prefix`, a sequence, `suffix`, and then the padding.
    """
    suffix_starts = len(prefix) + np.fromiter(map(len, sequences), int)[:, None]  # (batch_size, 1)
    batch = np.full((len(sequences), suffix_starts.max() + len(suffix)), PAD_ID)
    batch[:, : len(prefix)] = prefix
    sequence_mask = np.arange(len(prefix), batch.shape[1]) < suffix_starts
    batch[:, len(prefix) :][sequence_mask] = np.concatenate(sequences, dtype=int, casting="unsafe")
    np.put_along_axis(batch, suffix_starts + np.arange(len(suffix)), np.array(suffix, int), axis=1)
    return torch.from_numpy(batch)


def collate_sources(sequences: Iterable[TokenIds]) -> Tensor:
    """Return the encoder inputs for `sequences`: each with an end token, then padding."""
    return pad_sequences(list(sequences), suffix=[END_ID])


def collate_targets(sequences: Iterable[TokenIds]) -> Tensor:
    """Return the decoder targets for `sequences`: each between start and end tokens, padded."""
    return pad_sequences(list(sequences), prefix=[START_ID], suffix=[END_ID])
