"""Teacher forcing of any sequence-to-sequence network, for training and for validation."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from stylecap.data.collate import TokenIds, collate_sources, collate_targets
from stylecap.models.autoencoder import Autoencoder
from stylecap.models.cross_entropy import MAX_LOGITS_PER_CHUNK, compute_cross_entropy, shift_tokens
from stylecap.models.lstm_seq2seq import LstmSeq2Seq
from stylecap.models.padding import TokenLayout
from stylecap.models.transformer import Transformer
from stylecap.text.special_tokens import PAD_ID

Seq2SeqNetwork = Transformer | LstmSeq2Seq | Autoencoder

VALIDATION_BATCH_SIZE = 64


class TeacherForcingMetrics(NamedTuple):
    """The mean cross-entropy and the accuracy of next-token predictions."""

    loss: float
    accuracy: float


def compute_teacher_forcing_metrics(
    network: Seq2SeqNetwork, sources: Sequence[TokenIds], targets: Sequence[TokenIds]
) -> TeacherForcingMetrics:
    """Score the predictions of `targets` from `sources`, including each end token.

    The loss is exact: it uses neither label smoothing nor a sampled softmax.
    """
    weight, bias = network.head
    chunk_size = MAX_LOGITS_PER_CHUNK // len(weight)
    sorted_indices = sorted(
        range(len(sources)), key=lambda index: len(sources[index]) + len(targets[index])
    )
    total_loss, correct_count, token_count = 0.0, 0, 0
    for batch_indices in batched(sorted_indices, VALIDATION_BATCH_SIZE):
        source_ids = collate_sources(sources[index] for index in batch_indices).to(weight.device)
        target_ids = collate_targets(targets[index] for index in batch_indices).to(weight.device)
        hidden_states, labels = compute_decoder_states(network, source_ids, target_ids)
        for chunk_states, chunk_labels in zip(
            hidden_states.split(chunk_size), labels.split(chunk_size), strict=True
        ):
            logits = F.linear(chunk_states, weight, bias).float()
            total_loss += float(compute_cross_entropy(logits, chunk_labels, "sum"))
            correct_count += int((logits.argmax(-1) == chunk_labels).sum())
            token_count += int((chunk_labels != PAD_ID).sum())
    return TeacherForcingMetrics(total_loss / token_count, correct_count / token_count)


def compute_decoder_states(
    network: Seq2SeqNetwork, source_ids: Tensor, target_ids: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the head's inputs, (num_tokens, hidden_size), and their labels, (num_tokens,).

    `source_ids` comes from `collate_sources`, and `target_ids` from `collate_targets`.
    """
    decoder_input_ids, labels, target_mask = shift_tokens(target_ids)
    hidden_states = network(source_ids, decoder_input_ids, target_mask)
    return hidden_states, TokenLayout.from_mask(target_mask).unpad(labels)
