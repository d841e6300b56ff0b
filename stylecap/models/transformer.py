"""A pre-norm Transformer for translation (Vaswani et al., 2017)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.config.translator import HEAD_DIM
from stylecap.models.padding import TokenLayout, count_unpadded_tokens
from stylecap.text.special_tokens import PAD_ID

# A CPU compiles a kernel for each matrix shape, so `num_tokens` is rounded up to limit the shapes.
TOKEN_COUNT_MULTIPLE = 32
MAX_POSITION_TIMESCALE = 1e4


class TransformerState(NamedTuple):
    """The decoding state of a `Transformer`.

    A row's beams share one append-only key-value cache, and `cache_mask` selects each beam's
    entries. Reordering beams then moves only the mask, not every layer's keys and values.

    A list has one tensor for each layer, with its keys and values stacked in dimension 0.
    """

    source_key_values: list[Tensor]  # (2, batch_size, num_heads, source_length, head_dim)
    source_mask: Tensor  # (batch_size, 1, 1, source_length): false at padding
    caches: list[Tensor]  # (2, batch_size, num_heads, cache_length, head_dim)
    cache_mask: Tensor  # (batch_size, beam_size, cache_length)
    position: int  # the number of decoded steps


class Transformer(nn.Module):
    """An encoder-decoder with tied output embeddings. The caller applies `head` to its states."""

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        hidden_size: int,
        num_layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_vocabulary_size, hidden_size)
        self.embedding = nn.Embedding(target_vocabulary_size, hidden_size)
        self.bias = nn.Parameter(torch.zeros(target_vocabulary_size))
        self.encoder = nn.ModuleList(
            _TransformerLayer(hidden_size, dropout, is_decoder=False) for _ in range(num_layers)
        )
        self.decoder = nn.ModuleList(
            _TransformerLayer(hidden_size, dropout, is_decoder=True) for _ in range(num_layers)
        )
        self.cross_attention_kv = nn.ModuleList(
            nn.Linear(hidden_size, 2 * hidden_size, bias=False) for _ in range(num_layers)
        )
        self.source_norm, self.norm = nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)
        self.dropout = nn.Dropout(dropout)

        for embedding in (self.source_embedding, self.embedding):
            nn.init.normal_(embedding.weight, std=hidden_size**-0.5)
        # With a gain of 1, the tied output layer would start by predicting its input token.
        nn.init.constant_(self.norm.weight, 0.5)
        # Cross-attention starts as half the identity on the attended states, so that embeddings
        # initialized from co-occurrence counts predict translations from the first step.
        for index in range(num_layers):
            key_value_weight = self.get_parameter(f"cross_attention_kv.{index}.weight").data
            output_weight = self.get_parameter(f"decoder.{index}.cross_attention_out.weight").data
            value_weight = nn.init.orthogonal_(key_value_weight[hidden_size:])
            output_weight.copy_(value_weight.T / 2)

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        """The output layer's weight, (vocabulary_size, hidden_size), and its bias."""
        return self.embedding.weight, self.bias

    @override
    def forward(self, source_ids: Tensor, decoder_input_ids: Tensor, target_mask: Tensor) -> Tensor:
        """Return the (num_tokens, hidden_size) states at the positions in `target_mask`.

        `source_ids` is (batch_size, source_length). `decoder_input_ids` and `target_mask` are
        (batch_size, target_length).
        """
        state = self.init_state(source_ids)
        layout = TokenLayout.from_mask(target_mask, TOKEN_COUNT_MULTIPLE)
        length = decoder_input_ids.shape[1]
        hidden_states = self._embed_tokens(self.embedding, decoder_input_ids, layout, 0, length)
        causal_mask = target_mask.new_ones(length, length).tril()
        for layer, key_values in zip(self.decoder, state.source_key_values, strict=True):
            source = key_values, state.source_mask
            hidden_states = layer(hidden_states, layout, causal_mask, source)
        return self.norm(hidden_states[: count_unpadded_tokens(target_mask)])

    def init_state(self, source_ids: Tensor) -> TransformerState:
        """Encode `source_ids`, (batch_size, source_length), into a state with one beam."""
        batch_size, length = source_ids.shape
        token_mask = source_ids != PAD_ID
        source_mask = token_mask[:, None, None]
        layout = TokenLayout.from_mask(token_mask, TOKEN_COUNT_MULTIPLE)
        hidden_states = self._embed_tokens(self.source_embedding, source_ids, layout, 0, length)
        for layer in self.encoder:
            hidden_states = layer(hidden_states, layout, source_mask)
        hidden_states = self.source_norm(hidden_states)
        source_key_values = [
            _split_heads(projection(hidden_states), layout, num_projections=2)
            for projection in self.cross_attention_kv
        ]
        empty_caches = [key_values[..., :0, :] for key_values in source_key_values]
        cache_mask = token_mask.new_zeros(batch_size, 1, 0)
        return TransformerState(source_key_values, source_mask, empty_caches, cache_mask, 0)

    def step(self, token_ids: Tensor, state: TransformerState) -> tuple[Tensor, TransformerState]:
        """Decode `token_ids`, (batch_size, beam_size). Return the head's input and the state."""
        batch_size, beam_size = token_ids.shape
        # Each beam appends one cache entry, which the other beams must not attend to.
        new_entry_mask = torch.eye(beam_size, dtype=torch.bool, device=token_ids.device)
        cache_mask = torch.cat([state.cache_mask, new_entry_mask.expand(batch_size, -1, -1)], -1)
        caches = []

        def extend_cache(cache: Tensor, new_key_values: Tensor) -> Tensor:
            caches.append(torch.cat([cache, new_key_values], 3))
            return caches[-1]

        layout = TokenLayout(token_ids.shape, pad_to_multiple_of=TOKEN_COUNT_MULTIPLE)
        hidden_states = self._embed_tokens(self.embedding, token_ids, layout, state.position, 1)
        for layer, key_values, cache in zip(
            self.decoder, state.source_key_values, state.caches, strict=True
        ):
            source = key_values, state.source_mask
            update_cache = partial(extend_cache, cache)
            hidden_states = layer(hidden_states, layout, cache_mask[:, None], source, update_cache)
        hidden_states = self.norm(hidden_states[: batch_size * beam_size])
        state = state._replace(caches=caches, cache_mask=cache_mask, position=state.position + 1)
        return hidden_states.view(batch_size, beam_size, -1), state

    def reorder_state(
        self, state: TransformerState, batch_indices: Tensor, beam_indices: Tensor
    ) -> TransformerState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        state = state._replace(cache_mask=state.cache_mask[batch_indices[:, None], beam_indices])
        if len(batch_indices) == len(state.source_mask):
            return state
        return state._replace(
            source_key_values=[
                key_values.index_select(1, batch_indices) for key_values in state.source_key_values
            ],
            source_mask=state.source_mask[batch_indices],
            caches=[cache.index_select(1, batch_indices) for cache in state.caches],
        )

    def _embed_tokens(
        self,
        embedding: nn.Embedding,
        token_ids: Tensor,
        layout: TokenLayout,
        start_position: int,
        num_positions: int,
    ) -> Tensor:
        """Return the (num_tokens, hidden_size) embeddings plus sinusoidal position encodings.

        `num_positions` is the second dimension of `token_ids`, or 1 if that is the beam dimension.
        """
        hidden_size, device = embedding.embedding_dim, token_ids.device
        positions = torch.arange(start_position, start_position + num_positions, device=device)
        exponents = torch.arange(0, hidden_size, 2, device=device) / hidden_size
        angles = positions[:, None] * MAX_POSITION_TIMESCALE**-exponents
        encodings = torch.cat([angles.sin(), angles.cos()], -1)  # (num_positions, hidden_size)
        embeddings = embedding(layout.unpad(token_ids).clamp(min=0)) * hidden_size**0.5
        return self.dropout(embeddings + layout.unpad(encodings.expand(*token_ids.shape, -1)))


class _TransformerLayer(nn.Module):
    """Self-attention, cross-attention if `is_decoder`, and an MLP, each with a residual."""

    def __init__(self, hidden_size: int, dropout: float, *, is_decoder: bool) -> None:
        super().__init__()
        self.self_attention_norm = nn.LayerNorm(hidden_size)
        self.mlp_norm = nn.LayerNorm(hidden_size)
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size, bias=False)
        self.self_attention_out = _build_zero_linear(hidden_size, hidden_size)
        if is_decoder:
            self.source_norm = nn.LayerNorm(hidden_size)
            self.query = nn.Linear(hidden_size, hidden_size, bias=False)
            self.cross_attention_out = nn.Linear(hidden_size, hidden_size, bias=False)
        self.up = nn.Linear(hidden_size, 4 * hidden_size, bias=False)
        self.down = _build_zero_linear(4 * hidden_size, hidden_size)
        self.dropout = nn.Dropout(dropout)

    @override
    def forward(
        self,
        hidden_states: Tensor,
        layout: TokenLayout,
        attention_mask: Tensor,
        source: tuple[Tensor, Tensor] | None = None,
        update_cache: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Transform `hidden_states`, (num_tokens, hidden_size), which `layout` unpadded.

        `source` is the encoder's keys and values, and their mask. `update_cache` takes this step's
        keys and values, and returns those of all steps.
        """
        projected = self.qkv(self.self_attention_norm(hidden_states))
        query, key_values = _split_heads(projected, layout, num_projections=3).split([1, 2])
        if update_cache:
            key_values = update_cache(key_values)
        context = _compute_attention(query, layout, key_values, attention_mask)
        hidden_states = hidden_states + self.dropout(self.self_attention_out(context))
        if source:
            projected = self.query(self.source_norm(hidden_states))
            query = _split_heads(projected, layout, num_projections=1)
            context = _compute_attention(query, layout, *source)
            hidden_states = hidden_states + self.dropout(self.cross_attention_out(context))
        activations = F.relu(self.up(self.mlp_norm(hidden_states)))
        return hidden_states + self.dropout(self.down(activations))


def _split_heads(projected: Tensor, layout: TokenLayout, num_projections: int) -> Tensor:
    """Reshape `projected` to (num_projections, batch_size, num_heads, length, head_dim).

    On a CPU the result is in fp32, in which attention over short sequences is faster.
    """
    heads = layout.pad(projected).unflatten(-1, (num_projections, -1, HEAD_DIM))
    heads = heads.permute(2, 0, 3, 1, 4)
    if heads.is_cuda:
        return heads
    return heads.new_empty(heads.shape, dtype=torch.float32).copy_(heads)


def _compute_attention(
    query: Tensor, layout: TokenLayout, key_values: Tensor, attention_mask: Tensor
) -> Tensor:
    """Return the (num_tokens, hidden_size) context. `_split_heads` shaped the inputs."""
    (query,), (keys, values) = query, key_values
    if query.is_cuda:
        context = F.scaled_dot_product_attention(query, keys, values, attention_mask)
    else:  # the fused CPU kernel is slower at sentence lengths
        with torch.autocast("cpu", enabled=False):
            mask_bias = torch.where(attention_mask, 0, -torch.inf)
            scores = mask_bias.add(query @ keys.mT, alpha=HEAD_DIM**-0.5)
            context = scores.softmax(-1) @ values
    return layout.unpad(context.transpose(1, 2).flatten(2))


def _build_zero_linear(in_features: int, out_features: int) -> nn.Linear:
    """Return a zero-initialized layer, so that its residual block starts as the identity."""
    layer = nn.Linear(in_features, out_features, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
