"""Batched sampling, in which a row's random numbers do not depend on the rest of its batch."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stylecap.generation.beam_search import IncrementalDecoder, LogitsProcessor, compute_top_k

TOP_K = 40


class Sample(NamedTuple):
    """A finished sequence without its start and end tokens."""

    tokens: list[int]
    log_probabilities: list[float]
    """Of each of `tokens` and of the end token, after the logits processor."""


@torch.inference_mode()
def sample_sequences(
    decoder: IncrementalDecoder,
    state: Any,
    uniforms: Tensor,
    *,
    start_id: int,
    end_id: int,
    temperatures: Tensor,
    min_probability_ratio: float,
    logits_processor: LogitsProcessor,
) -> list[list[Sample]]:
    """Return, for each row of `state`, those of its samples that end within `max_length` steps.

    `uniforms`, (batch_size, sample_count, max_length), are the random numbers from 0 to 1.
    `temperatures` is (max_length,). A token is never sampled if, at its step's temperature, it is
    less than `min_probability_ratio` times as probable as the best one.
    """
    batch_size, sample_count, max_length = uniforms.shape
    device = uniforms.device
    token_ids = torch.full((batch_size, sample_count, max_length), end_id, device=device)
    log_probabilities = torch.zeros_like(uniforms)
    lengths = torch.full((batch_size, sample_count), max_length, device=device)
    # The samples of a row are its beams. They share the first step.
    batch_indices = torch.arange(batch_size, device=device)
    next_ids = batch_indices.new_full((batch_size, 1), start_id)
    for step in range(max_length):
        logits, state = decoder.step(next_ids, state)
        scores = logits.log_softmax(-1, dtype=torch.float32)
        logits_processor(scores, token_ids[batch_indices, : scores.shape[1], :step], batch_indices)
        top_scores, top_ids = (
            top.expand(-1, sample_count, -1) for top in compute_top_k(scores, TOP_K)
        )
        choices = _choose_indices(
            top_scores / temperatures[step], uniforms[batch_indices, :, step], min_probability_ratio
        )
        next_ids = top_ids.gather(-1, choices)[..., 0]
        token_ids[batch_indices, :, step] = next_ids
        log_probabilities[batch_indices, :, step] = top_scores.gather(-1, choices)[..., 0]
        end_steps = torch.where(next_ids == end_id, step, max_length)
        lengths[batch_indices] = lengths[batch_indices].minimum(end_steps)

        active_indices = (lengths[batch_indices] == max_length).any(1).nonzero()[:, 0]
        if not len(active_indices):
            break
        beam_indices = torch.arange(sample_count, device=device) * (step > 0)
        state = decoder.reorder_state(
            state, active_indices, beam_indices.expand(len(active_indices), -1)
        )
        batch_indices, next_ids = batch_indices[active_indices], next_ids[active_indices]

    return [
        [
            Sample(tokens[:length], scores[: length + 1])
            for tokens, scores, length in zip(*row, strict=True)
            if length < max_length and math.isfinite(sum(scores[: length + 1]))
        ]
        for row in zip(
            token_ids.tolist(), log_probabilities.tolist(), lengths.tolist(), strict=True
        )
    ]


def _choose_indices(scores: Tensor, uniforms: Tensor, min_probability_ratio: float) -> Tensor:
    """Invert the cumulative distribution of the descending `scores` at `uniforms`: (..., 1)."""
    ratios = (scores - scores[..., :1]).exp().nan_to_num()
    cumulative = ratios.masked_fill(ratios < min_probability_ratio, 0).cumsum(-1)
    return (cumulative < uniforms[..., None] * cumulative[..., -1:]).sum(-1, keepdim=True)
