"""Incremental decoders that combine a translator's network with its output layer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.generation.beam_search import compute_top_k
from stylecap.models.int8_linear import Int8Linear
from stylecap.models.lstm_seq2seq import LstmSeq2Seq, Seq2SeqState
from stylecap.models.seq2seq import Seq2SeqNetwork

CANDIDATES_PER_SOURCE_TOKEN = 3  # the rare target words that each source token shortlists

TokenIdMapper = Callable[[int, list[int]], list[int]]
"""A function of `(batch_index, token_ids)` that maps a decoder's ids to the tokenizer's."""


class FullVocabularyDecoder:
    """Scores the whole vocabulary of `network` at each step, in int8 if `use_int8`."""

    def __init__(self, network: Seq2SeqNetwork, *, use_int8: bool) -> None:
        weight, bias = network.head
        self.vocabulary_size = len(weight)
        self.init_state: Callable[[Any], Any] = network.init_state
        self.reorder_state = network.reorder_state
        self._step_network = network.step
        self._head = _build_head(weight, bias, use_int8=use_int8)

    def prepare(self, source_ids: Tensor) -> tuple[Any, TokenIdMapper]:
        """Return the argument of `init_state` for `source_ids`, and the identity mapper."""
        return source_ids, lambda batch_index, token_ids: token_ids

    def step(self, token_ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Decode `token_ids`, (batch_size, beam_size). Return the next logits and the state."""
        hidden_states, state = self._step_network(token_ids, state)
        return self._head(hidden_states), state


class Shortlist(NamedTuple):
    """The rare words that each row may generate, and their rows of the output layer."""

    token_ids: Tensor  # (batch_size, num_candidates)
    weight: Tensor  # (batch_size, num_candidates, hidden_size)
    bias: Tensor  # (batch_size, 1, num_candidates): -inf at padding and duplicates


ShortlistState = tuple[Seq2SeqState, Shortlist]


class ShortlistDecoder:
    """Scores the `num_frequent_tokens` first tokens, and a shortlist predicted from the source.

    The decoder's id `num_frequent_tokens + n` denotes entry `n` of its row's shortlist. The output
    layer is quantized if `use_int8`.
    """

    def __init__(self, network: LstmSeq2Seq, num_frequent_tokens: int, *, use_int8: bool) -> None:
        self._network = network
        self.vocabulary_size = num_frequent_tokens
        weight, bias = network.head
        frequent, rare = slice(num_frequent_tokens), slice(num_frequent_tokens, None)
        self._frequent_head = _build_head(weight[frequent], bias[frequent], use_int8=use_int8)
        self._rare_head = _build_head(weight[rare], bias[rare], use_int8=use_int8)

    def prepare(self, source_ids: Tensor) -> tuple[ShortlistState, TokenIdMapper]:
        """Return the argument of `init_state` for `source_ids`, and the mapper of its ids."""
        network_state = self._network.init_state(source_ids)
        shortlist = self._build_shortlist(network_state)
        shortlist_ids, offset = shortlist.token_ids.tolist(), self.vocabulary_size

        def map_token_ids(batch_index: int, token_ids: list[int]) -> list[int]:
            return [
                token_id if token_id < offset else shortlist_ids[batch_index][token_id - offset]
                for token_id in token_ids
            ]

        return (network_state, shortlist), map_token_ids

    def init_state(self, state: ShortlistState) -> ShortlistState:
        """Return `state`, which `prepare` has already computed."""
        return state

    def step(self, token_ids: Tensor, state: ShortlistState) -> tuple[Tensor, ShortlistState]:
        """Decode `token_ids`, (batch_size, beam_size). Return the next logits and the state.

        The logits are (batch_size, beam_size, num_frequent_tokens + num_candidates).
        """
        network_state, shortlist = state
        rare_ids = shortlist.token_ids.gather(1, (token_ids - self.vocabulary_size).clamp(min=0))
        input_ids = token_ids.where(token_ids < self.vocabulary_size, rare_ids)
        hidden_states, network_state = self._network.step(input_ids, network_state)
        rare_logits = torch.baddbmm(shortlist.bias, hidden_states, shortlist.weight.mT)
        logits = torch.cat([self._frequent_head(hidden_states), rare_logits], -1)
        return logits, (network_state, shortlist)

    def reorder_state(
        self, state: ShortlistState, batch_indices: Tensor, beam_indices: Tensor
    ) -> ShortlistState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        network_state, shortlist = state
        if len(batch_indices) < len(shortlist.token_ids):
            shortlist = Shortlist(*(tensor[batch_indices] for tensor in shortlist))
        return self._network.reorder_state(network_state, batch_indices, beam_indices), shortlist

    def _build_shortlist(self, network_state: Seq2SeqState) -> Shortlist:
        source_mask = network_state.attention_mask[:, 0]  # (batch_size, source_length)
        source_states = self._network.project_source_states(network_state)[source_mask]
        _, rare_indices = compute_top_k(self._rare_head(source_states), CANDIDATES_PER_SOURCE_TOKEN)
        token_ids = rare_indices.new_zeros(*source_mask.shape, CANDIDATES_PER_SOURCE_TOKEN)
        token_ids[source_mask] = self.vocabulary_size + rare_indices
        token_ids = token_ids.flatten(1).sort().values
        # Padding has the id 0, so comparing with the previous id finds it and the duplicates.
        is_unused = token_ids == F.pad(token_ids, (1, -1))
        weight, bias = (parameter[token_ids] for parameter in self._network.head)
        return Shortlist(token_ids, weight, bias.masked_fill(is_unused, -torch.inf)[:, None])


def _build_head(weight: Tensor, bias: Tensor, *, use_int8: bool) -> Callable[[Tensor], Tensor]:
    return Int8Linear(weight, bias) if use_int8 else partial(F.linear, weight=weight, bias=bias)
