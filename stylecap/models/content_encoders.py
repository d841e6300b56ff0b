"""The encoders that condition an `LstmDecoder` on a feature grid, keywords or one vector."""

from typing import NamedTuple, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.text.special_tokens import PAD_ID

NUM_COLOR_CHANNELS = 3


class EncoderOutput(NamedTuple):
    """The decoder's first input, and the sequence that it attends over."""

    pooled: Tensor  # (batch_size, hidden_size): e₋₁ in the DLN paper
    values: Tensor  # (batch_size, num_positions, hidden_size): attention's keys and values
    attention_mask: Tensor  # (batch_size, num_positions): false at padding


class GridEncoder(nn.Module):
    """Encodes a backbone's features: the pooled image at position 0, then the grid cells."""

    def __init__(
        self, num_positions: int, feature_size: int, hidden_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.grid_projection = nn.Linear(feature_size, hidden_size)
        self.color_projection = nn.Linear(NUM_COLOR_CHANNELS, hidden_size, bias=False)
        self.position_embedding = nn.Parameter(torch.zeros(num_positions, hidden_size))
        self.pooled_projection = nn.Linear(2 * feature_size, hidden_size)
        self.dropout = nn.Dropout(dropout)

    @override
    def forward(self, features: Tensor) -> EncoderOutput:
        """Encode `features`, (batch_size, num_positions, feature_size), which end in mean RGB."""
        features = features.float()
        normalized = F.layer_norm(features, features.shape[-1:])
        global_features = torch.cat([normalized[:, 0], normalized.mean(1)], -1)
        pooled = self.pooled_projection(self.dropout(global_features))
        # An image's cells share one dropout mask: neighbors would compensate for separate masks.
        normalized = normalized * self.dropout(torch.ones_like(normalized[:, :1]))
        values = F.gelu(
            self.grid_projection(normalized)
            + self.color_projection(features[..., -NUM_COLOR_CHANNELS:])
            + self.position_embedding
        )
        return EncoderOutput(pooled, values, torch.ones_like(features[..., 0], dtype=torch.bool))


class KeywordEncoder(nn.Module):
    """Encodes a keyword sequence.

    Each position also encodes its two neighbors, so that attention can find the next keyword.
    """

    def __init__(self, vocabulary_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)
        self.context_projection = nn.Linear(3 * hidden_size, hidden_size)
        self.pooled_projection = nn.Linear(2 * hidden_size, hidden_size)
        nn.init.normal_(self.embedding.weight, std=0.5)

    @override
    def forward(self, token_ids: Tensor) -> EncoderOutput:
        """Encode `token_ids`, (batch_size, length), which are padded with `PAD_ID`."""
        attention_mask = token_ids != PAD_ID
        embeddings = self.embedding(token_ids.clamp(min=0)) * attention_mask[..., None]
        padded = F.pad(embeddings, (0, 0, 1, 1))  # (batch_size, length + 2, hidden_size)
        trigrams = torch.cat([padded[:, :-2], embeddings, padded[:, 2:]], -1)
        values = embeddings + self.context_projection(trigrams)
        scaled_sum = embeddings.sum(1) / attention_mask.sum(1, keepdim=True).sqrt()
        pooled = self.pooled_projection(torch.cat([values[:, 0], scaled_sum], -1))
        return EncoderOutput(pooled, values, attention_mask)


class StandardizedLinear(nn.Module):
    """A linear layer on standardized features, followed by a parameter-free layer norm.

    Without centering, the decoder could infer a vector's domain from its mean, and the domain
    norms would not learn the style.
    """

    mean: Tensor  # (feature_size,)
    std: Tensor  # a scalar

    def __init__(self, feature_size: int, hidden_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_size, hidden_size, bias=False)
        self.register_buffer("mean", torch.zeros(feature_size))
        self.register_buffer("std", torch.ones(()))

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Project `features`, (batch_size, feature_size), to (batch_size, hidden_size)."""
        projected = self.linear((features - self.mean) / self.std)
        return F.layer_norm(projected, (self.linear.out_features,))


class VectorEncoder(nn.Module):
    """The trained layers of the DLN paper's image encoder E_I and text encoder E_T."""

    def __init__(
        self, image_feature_size: int, sentence_feature_size: int, hidden_size: int
    ) -> None:
        super().__init__()
        self.image = StandardizedLinear(image_feature_size, hidden_size)
        self.sentence = StandardizedLinear(sentence_feature_size, hidden_size)

    @override
    def forward(self, features: tuple[Tensor, Tensor]) -> EncoderOutput:
        """Encode the image `features` and the sentence `features` as one batch, images first."""
        image_features, sentence_features = features
        pooled = torch.cat([self.image(image_features), self.sentence(sentence_features)])
        attention_mask = torch.ones_like(pooled[:, :1], dtype=torch.bool)
        return EncoderOutput(pooled, pooled[:, None], attention_mask)
