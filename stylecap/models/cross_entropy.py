"""Teacher forcing and cross-entropy, for captioners and translators.

A translator's loss is one sum, so `compute_linear_cross_entropy` can compute its gradients in the
forward pass. A captioner's sequences are weighted by domain afterward, so
`compute_sequence_losses` keeps the logits for an ordinary backward pass.

On a GPU, batches keep their padding, and a label of `PAD_ID` adds no loss.
"""

from typing import Any, Literal, NamedTuple, override

import torch
import torch.nn.functional as F
from torch import Tensor

from stylecap.models.padding import TokenLayout
from stylecap.text.special_tokens import PAD_ID

MAX_LOGITS_PER_CHUNK = 2**26
GPU_MAX_LOGITS_PER_CHUNK = 2**28
GPU_VOCABULARY_MULTIPLE = 64  # other matrix sizes select a slow kernel
MIN_PROBABILITY = 1e-37  # keeps the logarithm finite


class ShiftedTokens(NamedTuple):
    """The inputs and labels of teacher forcing, each (batch_size, length - 1)."""

    input_ids: Tensor
    labels: Tensor
    target_mask: Tensor  # false where the label is `PAD_ID`


def shift_tokens(token_ids: Tensor) -> ShiftedTokens:
    """Pair each position of `token_ids`, (batch_size, length), with the next token as its label."""
    labels = token_ids[:, 1:]
    return ShiftedTokens(token_ids[:, :-1], labels, labels != PAD_ID)


def compute_cross_entropy(
    logits: Tensor, labels: Tensor, reduction: Literal["none", "sum"]
) -> Tensor:
    """Return the loss of `logits`, (num_tokens, vocabulary_size). `PAD_ID` `labels` are ignored."""
    return F.cross_entropy(logits, labels, ignore_index=PAD_ID, reduction=reduction)


def compute_sequence_losses(logits: Tensor, labels: Tensor, layout: TokenLayout) -> Tensor:
    """Return each sequence's summed cross-entropy, (batch_size,).

    `logits` is (num_tokens, vocabulary_size), unpadded by `layout`. `labels` is
    (batch_size, length).
    """
    token_losses = compute_cross_entropy(logits, layout.unpad(labels), "none")
    return layout.pad(token_losses).sum(1)


def compute_linear_cross_entropy(
    hidden_states: Tensor,
    weight: Tensor,
    bias: Tensor,
    labels: Tensor,
    label_smoothing: float = 0,
) -> Tensor:
    """Return the summed cross-entropy of `F.linear(hidden_states, weight, bias)`.

    `hidden_states` is (num_tokens, hidden_size) and `labels` is (num_tokens,). Only one chunk of
    the logits is in memory at a time. `labels` may contain `PAD_ID` only on a GPU, and the result
    supports one backward pass. `benchmarks/libraries.py` compares this function with
    `F.linear_cross_entropy`.
    """
    device_type = hidden_states.device.type
    is_autocast = torch.is_autocast_enabled(device_type)
    compute_dtype = torch.get_autocast_dtype(device_type) if is_autocast else weight.dtype
    with torch.autocast(device_type, enabled=False):
        return _ChunkedCrossEntropy.apply(
            hidden_states, weight, bias, labels, label_smoothing, compute_dtype
        )


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Computes the loss and its gradients in one pass over chunks of tokens.

    The gradient of the logits is their softmax minus the target distribution.
    """

    @staticmethod
    @override
    def forward(
        ctx: Any,
        hidden_states: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        label_smoothing: float,
        compute_dtype: torch.dtype,
    ) -> Tensor:
        vocabulary_size = len(weight)
        max_logits = GPU_MAX_LOGITS_PER_CHUNK if weight.is_cuda else MAX_LOGITS_PER_CHUNK
        chunk_size = max(1, max_logits // vocabulary_size)
        target_mask = labels[:, None] != PAD_ID  # (num_tokens, 1)
        labels = labels.clamp(min=0)
        hidden_states = hidden_states * target_mask
        cast_weight, cast_bias = weight.to(compute_dtype), bias.to(compute_dtype)
        if weight.is_cuda:
            padding_size = -vocabulary_size % GPU_VOCABULARY_MULTIPLE
            cast_weight = F.pad(cast_weight, (0, 0, 0, padding_size))
            cast_bias = F.pad(cast_bias, (0, padding_size), value=-torch.inf)

        loss = weight.new_zeros(())
        if label_smoothing:
            # Smoothing adds `label_smoothing * (label's logit - mean logit)` to a token's loss.
            weight_margin = (hidden_states * (weight[labels] - weight.mean(0))).sum()
            bias_margin = ((bias[labels] - bias.mean()) * target_mask[:, 0]).sum()
            loss += label_smoothing * (weight_margin + bias_margin)

        hidden_grads, weight_grad, bias_grad = [], None, torch.zeros_like(bias)
        for chunk_states, chunk_labels, chunk_mask in zip(
            hidden_states.to(compute_dtype).split(chunk_size),
            labels[:, None].split(chunk_size),
            target_mask.split(chunk_size),
            strict=True,
        ):
            # (chunk_size, vocabulary_size): probabilities, changed in place into the gradient.
            logits_grad = torch.addmm(cast_bias, chunk_states, cast_weight.T).softmax(-1)
            label_probabilities = logits_grad.gather(1, chunk_labels).to(weight.dtype)
            loss -= (label_probabilities.clamp(min=MIN_PROBABILITY).log() * chunk_mask).sum()
            label_grad = (label_probabilities - 1 + label_smoothing).to(compute_dtype)
            logits_grad.scatter_(1, chunk_labels, label_grad)
            if label_smoothing:
                logits_grad -= label_smoothing / vocabulary_size

            hidden_grads.append((logits_grad @ cast_weight) * chunk_mask)
            chunk_weight_grad = (logits_grad.T @ chunk_states)[:vocabulary_size]
            if weight_grad is None:
                weight_grad = chunk_weight_grad.to(weight.dtype)
            else:
                weight_grad.add_(chunk_weight_grad)
            if logits_grad.is_cuda:
                bias_grad += (chunk_mask.T.to(compute_dtype) @ logits_grad)[0, :vocabulary_size]
            else:
                bias_grad += logits_grad.sum(0)

        ctx.gradients = torch.cat(hidden_grads).to(hidden_states.dtype), weight_grad, bias_grad
        return loss

    @staticmethod
    @override
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient.mul_(grad_output) for gradient in ctx.gradients), None, None, None
