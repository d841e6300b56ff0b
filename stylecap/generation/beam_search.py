"""Batched beam search, for captioners and translators."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

TOP_K_BLOCK_SIZE = 64

LogitsProcessor = Callable[[Tensor, Tensor, Tensor], None]
"""A function of `(scores, generated_ids, batch_indices)` that modifies `scores` in place.

`scores` is the next token's log probabilities, (num_active, beam_size, vocabulary_size).
`generated_ids` is (num_active, beam_size, length), without the start token. `batch_indices` is
(num_active,): the index in the original batch of each row that is still being decoded.
"""


class IncrementalDecoder(Protocol):
    """A model that decodes one token at a time from an explicit state."""

    def step(self, token_ids: Tensor, state: Any, /) -> tuple[Tensor, Any]:
        """Decode `token_ids`, (batch_size, beam_size), and return logits and the new state.

        The logits are those of the next token, (batch_size, beam_size, vocabulary_size).
        """

    def reorder_state(self, state: Any, batch_indices: Tensor, beam_indices: Tensor, /) -> Any:
        """Select the rows `batch_indices` of `state`, and in each row its `beam_indices`.

        `batch_indices` is ascending, (num_active,). `beam_indices` is (num_active, beam_size).
        """


class Hypothesis(NamedTuple):
    """A finished sequence, without its start and end tokens, and its length-normalized score."""

    score: float
    tokens: list[int]


class _FinishedBeams(NamedTuple):
    """The beams that ended at one step. They stay on the device, to avoid synchronization."""

    batch_indices: Tensor  # (num_active,)
    scores: Tensor  # (num_active, beam_size): -inf for a beam that did not end
    token_ids: Tensor  # (num_active, beam_size, length), with the start token


@torch.inference_mode()
def beam_search(
    decoder: IncrementalDecoder,
    state: Any,
    max_tokens: Tensor,
    *,
    start_id: int,
    end_id: int,
    beam_size: int,
    length_penalty: float,
    logits_processor: LogitsProcessor,
    num_return_sequences: int,
) -> list[list[Hypothesis]]:
    """Return each row's finished hypotheses, best first.

    A hypothesis's score is its log probability divided by `length ** length_penalty`, where
    `length` counts the end token. `max_tokens`, (batch_size,), limits each row's other tokens.
    `state` is the initial state of `decoder`, with one beam per row.

    A row leaves the batch once `num_return_sequences` hypotheses have finished and no unfinished
    one can outscore the best at any length up to the limit. That bound holds if `logits_processor`
    leaves no score above 0, and a `beam_size` that fits every prefix then makes the search exact.

    Finished hypotheses also count toward `beam_size`: once `beam_size` of them are more probable
    than every unfinished one, those are pruned, unless one outscores the best at its current
    length. Without this pruning, a length penalty favors repetition loops that run to the limit.
    """
    batch_size, max_lengths = len(max_tokens), max_tokens + 1
    # Dimension 0 of these tensors is `num_active`, which shrinks as rows finish.
    batch_indices = torch.arange(batch_size, device=max_tokens.device)
    token_ids = batch_indices.new_full((batch_size, 1, 1), start_id)  # (..., beam_size, length)
    beam_log_probs = batch_indices.new_zeros(batch_size, 1, dtype=torch.float32)  # descending
    finished_log_probs = beam_log_probs.new_full((batch_size, beam_size), -torch.inf)  # descending
    best_scores = beam_log_probs.new_full((batch_size,), -torch.inf)
    finished_counts = torch.zeros_like(batch_indices)
    finished_beams: list[_FinishedBeams] = []

    for length in range(1, int(max_lengths.max()) + 1):
        logits, state = decoder.step(token_ids[..., -1], state)
        log_probs = logits.log_softmax(-1, dtype=torch.float32)
        logits_processor(log_probs, token_ids[..., 1:], batch_indices)

        # Select the best continuations other than the end token.
        end_log_probs = beam_log_probs + log_probs[..., end_id]  # (num_active, beam_size)
        log_probs[..., end_id] = -torch.inf
        top_log_probs, top_ids = compute_top_k(log_probs, beam_size)  # (num_active, beam_size, k)
        candidate_log_probs = (beam_log_probs[..., None] + top_log_probs).flatten(1)
        candidate_log_probs.masked_fill_(max_lengths[batch_indices, None] <= length, -torch.inf)
        beam_count = min(beam_size, candidate_log_probs.shape[1])
        beam_log_probs, candidate_indices = candidate_log_probs.topk(beam_count)

        # A beam finishes if its end token would have ranked among those continuations.
        fits_in_beam = (end_log_probs >= beam_log_probs[:, -1:]) | (beam_count < beam_size)
        is_finished = (end_log_probs > -torch.inf) & fits_in_beam
        end_log_probs = end_log_probs.masked_fill(~is_finished, -torch.inf)
        finished_log_probs = torch.cat([finished_log_probs, end_log_probs], 1)
        finished_log_probs = finished_log_probs.topk(beam_size).values
        length_normalizer = length**length_penalty
        end_scores = end_log_probs / length_normalizer
        finished_beams.append(_FinishedBeams(batch_indices, end_scores, token_ids))
        best_scores = best_scores.maximum(end_scores.amax(1))
        finished_counts = finished_counts + is_finished.sum(1)

        # A log probability never rises, so a continuation scores best at the maximum length.
        best_log_probs = beam_log_probs[:, 0]
        upper_bounds = best_log_probs / max_lengths[batch_indices] ** length_penalty
        is_below_worst_finished = finished_log_probs[:, -1] >= best_log_probs
        is_pruned = is_below_worst_finished & (best_scores >= best_log_probs / length_normalizer)
        has_enough_hypotheses = finished_counts >= num_return_sequences
        is_done = has_enough_hypotheses & ((best_scores >= upper_bounds) | is_pruned)
        active_indices = (~is_done & (best_log_probs > -torch.inf)).nonzero()[:, 0]
        if not len(active_indices):
            break

        beam_indices = candidate_indices[active_indices] // top_ids.shape[-1]
        next_ids = top_ids.flatten(1).gather(1, candidate_indices)[active_indices]
        prefix_ids = token_ids[active_indices[:, None], beam_indices]
        token_ids = torch.cat([prefix_ids, next_ids[..., None]], -1)
        batch_indices = batch_indices[active_indices]
        beam_log_probs = beam_log_probs[active_indices]
        finished_log_probs = finished_log_probs[active_indices]
        best_scores = best_scores[active_indices]
        finished_counts = finished_counts[active_indices]
        state = decoder.reorder_state(state, active_indices, beam_indices)

    return _collect_hypotheses(finished_beams, batch_size)


def compute_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the values and indices of the `k` highest `scores` in the last dimension, or of all.

    `Tensor.topk` is slow on long rows. The `k` highest scores lie in the `k` blocks with the
    highest maxima or in the last, partial block, so only those are searched.
    """
    size = scores.shape[-1]
    if size < 2 * k * TOP_K_BLOCK_SIZE:
        return scores.topk(min(k, size))
    indices = torch.arange(size, device=scores.device)
    remainder_start = size - size % TOP_K_BLOCK_SIZE
    block_maxima = scores[..., :remainder_start].unflatten(-1, (-1, TOP_K_BLOCK_SIZE)).amax(-1)
    block_starts = block_maxima.topk(k).indices * TOP_K_BLOCK_SIZE  # (..., k)
    block_indices = (block_starts[..., None] + indices[:TOP_K_BLOCK_SIZE]).flatten(-2)
    remainder_indices = indices[remainder_start:].expand(*scores.shape[:-1], -1)
    candidate_indices = torch.cat([block_indices, remainder_indices], -1)
    top_scores, top_candidates = scores.gather(-1, candidate_indices).topk(k)
    return top_scores, candidate_indices.gather(-1, top_candidates)


def _collect_hypotheses(
    finished_beams: list[_FinishedBeams], batch_size: int
) -> list[list[Hypothesis]]:
    """Copy `finished_beams` to the host, and group them by row, best first."""
    hypotheses_by_row: list[list[Hypothesis]] = [[] for _ in range(batch_size)]
    for step_beams in finished_beams:
        batch_indices, scores, token_ids = (tensor.cpu().numpy() for tensor in step_beams)
        row_indices, beam_indices = (scores > -torch.inf).nonzero()
        for batch_index, score, tokens in zip(
            batch_indices[row_indices].tolist(),
            scores[row_indices, beam_indices].tolist(),
            token_ids[row_indices, beam_indices, 1:].tolist(),
            strict=True,
        ):
            hypotheses_by_row[batch_index].append(Hypothesis(score, tokens))
    return [sorted(hypotheses, reverse=True) for hypotheses in hypotheses_by_row]
