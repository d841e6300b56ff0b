"""The pivot paper's autoencoder: an LSTM encodes a caption, and another reconstructs it."""

from typing import override

import torch
from torch import Tensor, nn

from stylecap.models.lstm_seq2seq import Lstm, init_small_embeddings
from stylecap.models.padding import TokenLayout
from stylecap.text.special_tokens import PAD_ID

# The decoder's hidden state and cell state, each (batch_size, beam_size, hidden_size).
AutoencoderState = tuple[Tensor, Tensor]


class Autoencoder(nn.Module):
    """An LSTM encoder-decoder without attention. It has the interface of `LstmSeq2Seq`."""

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
        self.encoder = Lstm(hidden_size, hidden_size)
        self.decoder = Lstm(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, target_vocabulary_size)
        self.dropout = nn.Dropout(dropout)
        init_small_embeddings((self.source_embedding, self.embedding), (self.encoder, self.decoder))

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
        initial_state = tuple(tensor.transpose(0, 1) for tensor in self.init_state(source_ids))
        embeddings = self.dropout(self.embedding(decoder_input_ids.clamp(min=0)))
        hidden_states, _ = self.decoder(embeddings, initial_state)
        return self.dropout(TokenLayout.from_mask(target_mask).unpad(hidden_states))

    def init_state(self, source_ids: Tensor) -> AutoencoderState:
        """Encode `source_ids`. The last token's state initializes both decoder states."""
        embeddings = self.dropout(self.source_embedding(source_ids.clamp(min=0)))
        encoder_states, _ = self.encoder(embeddings)  # (batch_size, source_length, hidden_size)
        batch_indices = torch.arange(len(source_ids), device=source_ids.device)
        last_positions = (source_ids != PAD_ID).sum(1) - 1
        pooled = encoder_states[batch_indices, last_positions, None]  # (batch_size, 1, hidden_size)
        return pooled, pooled

    def step(self, token_ids: Tensor, state: AutoencoderState) -> tuple[Tensor, AutoencoderState]:
        """Decode `token_ids`, (batch_size, beam_size). Return the head's input and the state."""
        hidden, cell = self.decoder.step(self.embedding(token_ids), *state)
        return hidden, (hidden, cell)

    def reorder_state(
        self, state: AutoencoderState, batch_indices: Tensor, beam_indices: Tensor
    ) -> AutoencoderState:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`."""
        hidden, cell = state
        selection = batch_indices[:, None], beam_indices
        return hidden[selection], cell[selection]
