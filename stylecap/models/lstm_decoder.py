"""The layer-normalized LSTM decoder (DLN, Eq. 1–15), with optional attention over its encoder."""

from typing import Any, NamedTuple, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.models.content_encoders import EncoderOutput
from stylecap.models.cross_entropy import compute_sequence_losses, shift_tokens
from stylecap.models.domain_norm import DomainNorm
from stylecap.models.padding import TokenLayout

NUM_GATES = 4  # input, forget, output and candidate, in that order
FORGET_GATE_INDEX = 1
NUM_ATTENTION_HEADS = 4


class LstmState(NamedTuple):
    """The decoding state of an `LstmDecoder`."""

    hidden: Tensor  # (batch_size, beam_size, hidden_size)
    cell: Tensor  # (batch_size, beam_size, hidden_size)
    style_weights: Tensor  # (batch_size, 1, num_styles)
    encoder_output: EncoderOutput


class LstmDecoder(nn.Module):
    """The DLN paper's generators G_S and G_T, which share all parameters except the norms.

    `encoder` maps the decoder's `encoder_inputs` to an `EncoderOutput`.
    """

    def __init__(
        self,
        encoder: nn.Module,
        vocabulary_size: int,
        hidden_size: int,
        num_styles: int,
        dropout: float,
        *,
        use_attention: bool,
        use_layer_norm: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)  # θ_W
        self.input_projection = nn.Linear(hidden_size, NUM_GATES * hidden_size, bias=False)
        self.hidden_projection = nn.Linear(hidden_size, NUM_GATES * hidden_size, bias=False)
        gate_shape = NUM_GATES, hidden_size  # each gate is normalized separately (Eq. 12)
        self.norm = DomainNorm(num_styles, gate_shape) if use_layer_norm else _GateBias(gate_shape)
        self.attention = _CrossAttention(hidden_size, num_styles) if use_attention else None
        self.output = nn.Linear(hidden_size, vocabulary_size, bias=False)  # θ_V
        self.dropout = nn.Dropout(dropout)
        nn.init.normal_(self.embedding.weight, std=0.3)
        with torch.no_grad():
            self.norm.plain[-1, FORGET_GATE_INDEX] = 1  # the forget gate's bias

    @override
    def forward(self, encoder_inputs: Any, token_ids: Tensor, style_weights: Tensor) -> Tensor:
        """Return each sequence's summed cross-entropy, (batch_size,) (Eq. 5, 11).

        `token_ids` is (batch_size, length): the start token, the text, the end token, then
        `PAD_ID`. `style_weights` is (batch_size, num_styles).
        """
        state = self.init_state(encoder_inputs, style_weights)
        input_ids, labels, target_mask = shift_tokens(token_ids)
        layout = TokenLayout.from_mask(target_mask)
        hidden_states = layout.unpad(self._run_recurrence(input_ids, target_mask, state))
        logits = self.output(self.dropout(self._apply_attention(hidden_states, state, layout)))
        return compute_sequence_losses(logits, labels, layout)

    def init_state(self, encoder_inputs: Any, style_weights: Tensor | None = None) -> LstmState:
        """Return the state after the pooled `encoder_inputs` are fed to zeros (Eq. 4, 9, 10).

        `style_weights` is (batch_size, num_styles), or `None` for a decoder without styles.
        """
        encoder_output = self.encoder(encoder_inputs)
        zeros = torch.zeros_like(encoder_output.pooled, dtype=torch.float32)[:, None]
        if style_weights is None:
            style_weights = zeros.new_zeros(len(zeros), 0)
        projected_inputs = self.input_projection(self.dropout(encoder_output.pooled))[:, None]
        zero_state = LstmState(zeros, zeros, style_weights[:, None], encoder_output)
        return self._apply_cell(projected_inputs, zero_state)

    def step(self, token_ids: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
        """Decode `token_ids`, (batch_size, beam_size). Return the next logits and the state."""
        state = self._apply_cell(self.input_projection(self.embedding(token_ids)), state)
        layout = TokenLayout(token_ids.shape)
        hidden_states = self._apply_attention(layout.unpad(state.hidden), state, layout)
        return layout.pad(self.output(hidden_states)), state

    def reorder_state(
        self, state: LstmState, batch_indices: Tensor, beam_indices: Tensor
    ) -> LstmState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        hidden, cell, style_weights, encoder_output = state
        if len(batch_indices) < len(style_weights):
            style_weights = style_weights[batch_indices]
            encoder_output = EncoderOutput(*(tensor[batch_indices] for tensor in encoder_output))
        selection = batch_indices[:, None], beam_indices
        return LstmState(hidden[selection], cell[selection], style_weights, encoder_output)

    @torch.no_grad()
    def init_copy_weights(self, encoder_embedding: Tensor) -> None:
        """Initialize the output to favor attended tokens, given their `encoder_embedding` table."""
        hidden_size = encoder_embedding.shape[1]
        self.output.weight.copy_(2 * encoder_embedding / hidden_size**0.5)
        combine_weight = self.get_parameter("attention.combine.weight")
        combine_weight[:hidden_size, hidden_size:] += torch.eye(hidden_size)

    def _run_recurrence(self, input_ids: Tensor, target_mask: Tensor, state: LstmState) -> Tensor:
        """Return the (batch_size, length, hidden_size) states for `input_ids`.

        The rows run longest first, so that on a CPU the batch shrinks as its sequences end.
        """
        sorted_indices = target_mask.sum(1).argsort(descending=True, stable=True)
        time_major_layout = TokenLayout.from_mask(target_mask[sorted_indices].T)
        keeps_padding = time_major_layout.token_indices is None
        step_batch_sizes = len(input_ids) if keeps_padding else target_mask.sum(0).tolist()
        time_major_ids = time_major_layout.unpad(input_ids[sorted_indices].T)  # (num_tokens,)
        embeddings = self.embedding(time_major_ids.clamp(min=0))
        hidden, cell, style_weights = (tensor[sorted_indices] for tensor in state[:3])
        projected_inputs = self.input_projection(self.dropout(embeddings))[:, None]
        outputs = []
        for step_inputs in projected_inputs.split(step_batch_sizes):
            active = slice(len(step_inputs))
            active_state = LstmState(
                hidden[active], cell[active], style_weights[active], state.encoder_output
            )
            hidden, cell, *_ = self._apply_cell(step_inputs, active_state)
            outputs.append(hidden[:, 0])
        return time_major_layout.pad(torch.cat(outputs)).transpose(0, 1)[sorted_indices.argsort()]

    def _apply_cell(self, projected_inputs: Tensor, state: LstmState) -> LstmState:
        """Apply the LSTM cell to `projected_inputs`, (batch_size, beam_size, 4 * hidden_size)."""
        gates = projected_inputs + self.hidden_projection(state.hidden)
        gates = self.norm(gates.unflatten(-1, (NUM_GATES, -1)), state.style_weights)
        input_gate, forget_gate, output_gate, candidate = gates.unbind(-2)
        cell = forget_gate.sigmoid() * state.cell + input_gate.sigmoid() * candidate.tanh()
        return state._replace(hidden=output_gate.sigmoid() * cell.tanh(), cell=cell)

    def _apply_attention(
        self, hidden_states: Tensor, state: LstmState, layout: TokenLayout
    ) -> Tensor:
        if self.attention is None:
            return hidden_states
        return self.attention(hidden_states, state, layout)


class _GateBias(nn.Module):
    """The bias that replaces `DomainNorm` in an LSTM without layer normalization."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.plain = nn.Parameter(torch.zeros(1, *shape))

    @override
    def forward(self, gates: Tensor, style_weights: Tensor) -> Tensor:
        return gates + self.plain


class _CrossAttention(nn.Module):
    """Attention outside the recurrence, so that training attends from all time steps at once."""

    def __init__(self, hidden_size: int, num_styles: int) -> None:
        super().__init__()
        self.query = nn.Linear(hidden_size, hidden_size)
        self.combine = nn.Linear(2 * hidden_size, 2 * hidden_size)
        self.norm = DomainNorm(num_styles, (hidden_size,))

    @override
    def forward(self, hidden_states: Tensor, state: LstmState, layout: TokenLayout) -> Tensor:
        """Add the attention context to `hidden_states`, (num_tokens, hidden_size)."""
        style_weights = layout.unpad(state.style_weights.expand(*layout.padded_shape, -1))
        query = _split_heads(layout.pad(self.query(hidden_states)).float())
        with torch.autocast(hidden_states.device.type, enabled=False):
            values = _split_heads(state.encoder_output.values)
            attention_mask = state.encoder_output.attention_mask[:, None, None]
            context = F.scaled_dot_product_attention(query, values, values, attention_mask)
        context = layout.unpad(context.transpose(1, 2).flatten(2))  # (num_tokens, hidden_size)
        update = F.glu(self.combine(torch.cat([hidden_states, context], -1)))
        return self.norm(hidden_states + update, style_weights)


def _split_heads(states: Tensor) -> Tensor:
    """Reshape (batch_size, length, hidden_size) to (batch_size, num_heads, length, head_dim)."""
    return states.unflatten(-1, (NUM_ATTENTION_HEADS, -1)).transpose(1, 2)
