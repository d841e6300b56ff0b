"""The pivot paper's joint objective (Eq. 17)."""

from typing import Any, override

import torch
from torch import Tensor, nn

from stylecap.training.losses import CaptionLoss, TranslationLoss


class JointLoss(nn.Module):
    """The losses of a captioner, a translator and an autoencoder, and two connection terms."""

    def __init__(
        self, captioner: CaptionLoss, translator: TranslationLoss, autoencoder: TranslationLoss
    ) -> None:
        super().__init__()
        self.captioner, self.translator, self.autoencoder = captioner, translator, autoencoder

    @override
    def forward(
        self,
        captioner_inputs: tuple[Any, ...],
        translator_inputs: tuple[Any, ...],
        autoencoder_inputs: tuple[Any, ...],
        pivot_word_ids: Tensor,
        target_word_ids: Tensor,
    ) -> Tensor:
        """Return the three cross-entropies, then the two connection terms, as a (5,) tensor.

        Each tuple holds the arguments of one model's loss. `pivot_word_ids` and `target_word_ids`
        are those of `compute_connection_terms`.
        """
        return torch.cat(
            [
                self.captioner(*captioner_inputs),
                self.translator(*translator_inputs),
                self.autoencoder(*autoencoder_inputs),
                self.compute_connection_terms(pivot_word_ids, target_word_ids),
            ]
        )

    def pad_to_bucket(
        self,
        captioner_inputs: tuple[Any, ...],
        translator_inputs: tuple[Any, ...],
        autoencoder_inputs: tuple[Any, ...],
        pivot_word_ids: Tensor,
        target_word_ids: Tensor,
    ) -> tuple[Any, ...]:
        """Return the arguments of `forward`, with each model's inputs padded to bucket sizes."""
        return (
            self.captioner.pad_to_bucket(*captioner_inputs),
            self.translator.pad_to_bucket(*translator_inputs),
            self.autoencoder.pad_to_bucket(*autoencoder_inputs),
            pivot_word_ids,
            target_word_ids,
        )

    def compute_connection_terms(self, pivot_word_ids: Tensor, target_word_ids: Tensor) -> Tensor:
        """Return the summed L2 distances between embeddings of shared words, as a (2,) tensor.

        Both arguments are (2, num_shared_words), with the translator's ids in row 0. Row 1 has the
        captioner's ids in `pivot_word_ids`, and the autoencoder's in `target_word_ids`.
        """
        translator, autoencoder = self.translator.network, self.autoencoder.network
        # Eq. 14. The captioner's embeddings are "already learned, and kept fixed".
        captioner_weight = self.captioner.get_parameter("decoder.output.weight").detach()
        captioner_embeddings = captioner_weight[pivot_word_ids[1]]
        pivot_differences = translator.source_embedding(pivot_word_ids[0]) - captioner_embeddings
        # Eq. 16.
        translator_embeddings = translator.embedding(target_word_ids[0])
        target_differences = translator_embeddings - autoencoder.embedding(target_word_ids[1])
        return torch.stack(
            [pivot_differences.norm(dim=1).sum(), target_differences.norm(dim=1).sum()]
        )
