"""Modules that wrap a network and return its loss terms for a batch.

`forward` returns a vector of unweighted sums. `pad_to_bucket` takes the same arguments, and pads
them to one of a few shapes for CUDA graphs, without changing the losses.
"""

from math import inf
from typing import Any, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.models.cross_entropy import compute_linear_cross_entropy
from stylecap.models.padding import pad_to_bucket, round_up_to_bucket
from stylecap.models.seq2seq import Seq2SeqNetwork, compute_decoder_states
from stylecap.text.special_tokens import END_ID, PAD_ID


class CaptionLoss(nn.Module):
    """The cross-entropy of `decoder` in each of `num_domains` domains. Domain 0 is plain."""

    def __init__(self, decoder: Any, num_domains: int) -> None:
        super().__init__()
        self.decoder, self.num_domains = decoder, num_domains

    @override
    def forward(self, encoder_inputs: Any, token_ids: Tensor, domain_ids: Tensor) -> Tensor:
        """Return each domain's summed loss, (num_domains,).

        `token_ids` is (batch_size, length), and `domain_ids` is (batch_size,).
        """
        one_hot_domains = torch.eye(self.num_domains, device=domain_ids.device)[domain_ids]
        style_weights = one_hot_domains[:, 1:]  # (batch_size, num_styles)
        sequence_losses = self.decoder(encoder_inputs, token_ids, style_weights)
        return (sequence_losses[:, None] * one_hot_domains).sum(0)

    def pad_to_bucket(
        self, encoder_inputs: Any, token_ids: Tensor, domain_ids: Tensor
    ) -> tuple[Any, ...]:
        """Pad the length of `token_ids`, and of `encoder_inputs` if they are token ids."""
        if isinstance(encoder_inputs, Tensor) and not encoder_inputs.is_floating_point():
            encoder_inputs = pad_to_bucket(encoder_inputs, PAD_ID, buckets_per_octave=2)
        return encoder_inputs, pad_to_bucket(token_ids, PAD_ID), domain_ids


class AnchoredCaptionLoss(CaptionLoss):
    """`CaptionLoss` and the DLN paper's regularizer R (Eq. 17).

    R is the L2 distance of E_I, θ_W and θ_V from their values at construction. It leaves out the
    rows of new tokens, whose ids start at `original_vocabulary_size`.
    """

    def __init__(self, decoder: Any, num_domains: int, original_vocabulary_size: int) -> None:
        super().__init__(decoder, num_domains)
        self._anchored_row_counts = {
            "encoder.image.linear": None,  # all rows
            "embedding": original_vocabulary_size,
            "output": original_vocabulary_size,
        }
        for index, weight in enumerate(self._get_anchored_weights()):
            self.register_buffer(f"anchor_{index}", weight.detach().clone(), persistent=False)

    @override
    def forward(self, encoder_inputs: Any, token_ids: Tensor, domain_ids: Tensor) -> Tensor:
        """Return each domain's summed loss followed by R, (num_domains + 1,)."""
        weights, anchors = self._get_anchored_weights(), self.buffers(recurse=False)
        distances = [
            (weight - anchor).norm() for weight, anchor in zip(weights, anchors, strict=True)
        ]
        regularizer = torch.stack(distances).sum(0, keepdim=True)
        return torch.cat([super().forward(encoder_inputs, token_ids, domain_ids), regularizer])

    def _get_anchored_weights(self) -> list[Tensor]:
        return [
            self.decoder.get_submodule(name).weight[:row_count]
            for name, row_count in self._anchored_row_counts.items()
        ]


class TranslationLoss(nn.Module):
    """The cross-entropy of `network` with `label_smoothing`, exact or from a sampled softmax."""

    def __init__(self, network: Seq2SeqNetwork, label_smoothing: float) -> None:
        super().__init__()
        self.network, self.label_smoothing = network, label_smoothing
        self._dropout_layers = [
            module for module in network.modules() if isinstance(module, nn.Dropout)
        ]

    @override
    def forward(
        self,
        source_ids: Tensor,
        target_ids: Tensor,
        use_dropout: bool,
        softmax_sample: tuple[Tensor, ...] = (),
    ) -> Tensor:
        """Return the summed loss, (1,), of `target_ids` given `source_ids`.

        Both are (batch_size, length). `softmax_sample` is empty for the exact loss. For a sampled
        softmax it holds the sorted ids of the sampled tokens, which include every label, and the
        log of each one's inclusion probability.
        """
        for dropout in self._dropout_layers:
            dropout.train(self.training and use_dropout)
        hidden_states, labels = compute_decoder_states(self.network, source_ids, target_ids)
        weight, bias = self.network.head
        if softmax_sample:
            sampled_ids, log_probs = softmax_sample  # (num_sampled,)
            weight = F.embedding(sampled_ids, weight, sparse=self.network.embedding.sparse)
            bias = bias[sampled_ids] - log_probs
            labels = torch.searchsorted(sampled_ids, labels).where(labels != PAD_ID, PAD_ID)
        loss = compute_linear_cross_entropy(
            hidden_states, weight, bias, labels, self.label_smoothing
        )
        return loss[None]

    def pad_to_bucket(
        self,
        source_ids: Tensor,
        target_ids: Tensor,
        use_dropout: bool,
        softmax_sample: tuple[Tensor, ...] = (),
    ) -> tuple[Any, ...]:
        """Pad the batch size and lengths of `source_ids` and `target_ids`, and `softmax_sample`."""
        batch_size = len(source_ids)
        batch_padding = 0, 0, 0, round_up_to_bucket(batch_size, buckets_per_octave=8) - batch_size
        # An added row has source tokens to attend to, but no labels.
        source_ids = pad_to_bucket(F.pad(source_ids, batch_padding, value=END_ID), PAD_ID)
        target_ids = F.pad(target_ids, batch_padding, value=PAD_ID)
        target_ids = pad_to_bucket(target_ids, PAD_ID, buckets_per_octave=8)
        if softmax_sample:
            # The last id keeps the sample sorted, and subtracting `inf` masks its added copies.
            sampled_ids, log_probs = softmax_sample
            last_token_id = len(self.network.head[0]) - 1
            sampled_ids = pad_to_bucket(sampled_ids, last_token_id)
            softmax_sample = sampled_ids, pad_to_bucket(log_probs, inf)
        return source_ids, target_ids, use_dropout, softmax_sample
