"""The pivot paper's translator: a bidirectional LSTM encoder and an LSTM decoder with attention."""

from collections.abc import Iterable
from typing import Any, NamedTuple, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.models.compat import run_lstm_kernel
from stylecap.models.padding import TokenLayout
from stylecap.models.precision import has_native_bf16
from stylecap.text.special_tokens import PAD_ID


class Lstm(nn.LSTM):
    """A one-layer, batch-first LSTM that ignores autocast on a GPU.

    Autocast would run cuDNN's LSTM in fp16, where small gradients underflow.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, batch_first=True)

    @override
    def forward(self, inputs: Any, state: Any = None) -> Any:
        """Run `nn.LSTM` on `inputs`, (batch_size, length, input_size), from `state` or zeros."""
        if not inputs.is_cuda:
            if torch.is_autocast_enabled("cpu") and not has_native_bf16(inputs.device):
                # torch selects oneDNN's kernel by the input's dtype, before autocast applies, and
                # that kernel fails in bf16 on a CPU without bf16 instructions.
                inputs = inputs.to(torch.get_autocast_dtype("cpu"))
                state = state and tuple(tensor.to(inputs.dtype) for tensor in state)
            return super().forward(inputs, state)
        state = state or [inputs.new_zeros(1, len(inputs), self.hidden_size)] * 2
        with torch.autocast("cuda", enabled=False):
            return run_lstm_kernel(self, inputs, [tensor.contiguous() for tensor in state])

    def step(self, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return `hidden` and `cell` after `inputs`. All are (batch_size, beam_size, features)."""
        state = hidden.flatten(0, 1)[None], cell.flatten(0, 1)[None]
        _, (hidden, cell) = self(inputs.flatten(0, 1)[:, None], state)
        return hidden.view(*inputs.shape[:2], -1), cell.view(*inputs.shape[:2], -1)


class Seq2SeqState(NamedTuple):
    """The decoding state of an `LstmSeq2Seq`."""

    hidden: Tensor  # (batch_size, beam_size, hidden_size)
    cell: Tensor  # (batch_size, beam_size, hidden_size)
    encoder_states: Tensor  # (batch_size, source_length, hidden_size)
    attention_mask: Tensor  # (batch_size, 1, source_length): false at padding


class LstmSeq2Seq(nn.Module):
    """An attentional LSTM encoder-decoder. The caller applies `head` to the states it returns."""

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_vocabulary_size, hidden_size)
        self.embedding = nn.Embedding(target_vocabulary_size, hidden_size)
        # Two LSTMs, since a bidirectional one would need a `PackedSequence`, which is slow.
        self.forward_encoder = Lstm(hidden_size, hidden_size // 2)
        self.backward_encoder = Lstm(hidden_size, hidden_size // 2)
        self.decoder = Lstm(hidden_size, hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.combine = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        self.output = nn.Linear(hidden_size, target_vocabulary_size)
        self.dropout = nn.Dropout(dropout)
        lstms = self.forward_encoder, self.backward_encoder, self.decoder
        init_small_embeddings((self.source_embedding, self.embedding), lstms)
        self.combine.weight.data *= 3  # compensates for the small magnitude of LSTM outputs

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        """The output layer's weight, (vocabulary_size, hidden_size), and its bias."""
        return self.output.weight, self.output.bias

    @override
    def forward(self, source_ids: Tensor, decoder_input_ids: Tensor, target_mask: Tensor) -> Tensor:
        """Return the (num_tokens, hidden_size) states at the positions in `target_mask`.

        `source_ids` is (batch_size, source_length). `decoder_input_ids` and `target_mask` are
        (batch_size, target_length).
        """
        state = self.init_state(source_ids)
        initial_state = state.hidden.transpose(0, 1), state.cell.transpose(0, 1)
        embeddings = self.dropout(self.embedding(decoder_input_ids.clamp(min=0)))
        hidden_states, _ = self.decoder(embeddings, initial_state)
        hidden_states = self._apply_attention(hidden_states, state)
        return self.dropout(TokenLayout.from_mask(target_mask).unpad(hidden_states))

    def init_state(self, source_ids: Tensor) -> Seq2SeqState:
        """Encode `source_ids`, (batch_size, source_length), into a state with one beam."""
        batch_size, source_length = source_ids.shape
        attention_mask = source_ids != PAD_ID
        batch_indices = torch.arange(batch_size, device=source_ids.device)[:, None]
        positions = torch.arange(source_length, device=source_ids.device)
        last_positions = attention_mask.sum(1, keepdim=True) - 1  # (batch_size, 1)
        # Indexing by `reversal` reverses each row's tokens, and leaves its padding at the end.
        reversal = batch_indices, (last_positions - positions) % source_length

        embeddings = self.dropout(self.source_embedding(source_ids.clamp(min=0)))
        forward_states, _ = self.forward_encoder(embeddings)
        backward_states, _ = self.backward_encoder(embeddings[reversal])
        last_token = batch_indices, last_positions
        hidden = torch.cat([forward_states[last_token], backward_states[last_token]], -1)
        encoder_states = torch.cat([forward_states, backward_states[reversal]], -1)
        cell = torch.zeros_like(hidden)
        return Seq2SeqState(hidden, cell, encoder_states, attention_mask[:, None])

    def step(self, token_ids: Tensor, state: Seq2SeqState) -> tuple[Tensor, Seq2SeqState]:
        """Decode `token_ids`, (batch_size, beam_size). Return the head's input and the state."""
        hidden, cell = self.decoder.step(self.embedding(token_ids), state.hidden, state.cell)
        return self._apply_attention(hidden, state), state._replace(hidden=hidden, cell=cell)

    def reorder_state(
        self, state: Seq2SeqState, batch_indices: Tensor, beam_indices: Tensor
    ) -> Seq2SeqState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        hidden, cell, encoder_states, attention_mask = state
        if len(batch_indices) < len(encoder_states):
            encoder_states = encoder_states[batch_indices]
            attention_mask = attention_mask[batch_indices]
        selection = batch_indices[:, None], beam_indices
        return Seq2SeqState(hidden[selection], cell[selection], encoder_states, attention_mask)

    def project_source_states(self, state: Seq2SeqState) -> Tensor:
        """Return the head's input if attention selected one source token and the decoder was zero.

        The result is (batch_size, source_length, hidden_size), like `state.encoder_states`.
        """
        hidden_size = state.encoder_states.shape[-1]
        return self.combine(F.pad(state.encoder_states, (0, hidden_size))).tanh()

    def _apply_attention(self, hidden_states: Tensor, state: Seq2SeqState) -> Tensor:
        """Apply Luong's general attention from all time steps, or all beams, at once."""
        # (batch_size, target_length or beam_size, source_length)
        scores = self.query(hidden_states) @ state.encoder_states.mT
        scores = scores.masked_fill(~state.attention_mask, -torch.inf)
        context = F.softmax(scores, -1) @ state.encoder_states
        return self.combine(torch.cat([context, hidden_states], -1)).tanh()


def init_small_embeddings(embeddings: Iterable[nn.Embedding], lstms: Iterable[nn.LSTM]) -> None:
    """Initialize `embeddings` to unit norm, and scale up the input weights of `lstms` to match.

    Adam's step size does not depend on a weight's scale, so small embeddings learn faster.
    """
    for embedding in embeddings:
        nn.init.normal_(embedding.weight, std=embedding.embedding_dim**-0.5)
    for lstm in lstms:
        lstm.get_parameter("weight_ih_l0").data *= lstm.input_size**0.5
