"""In-place changes to next-token scores, from which each model composes its logits processor.

`scores` is (batch_size, beam_size, vocabulary_size), and holds log-probabilities. `generated_ids`
is (batch_size, beam_size, length), without the start token.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from stylecap.text.special_tokens import PAD_ID


def penalize_repeated_tokens(scores: Tensor, generated_ids: Tensor, penalties: Tensor) -> None:
    """Lower `scores` by `penalties`, (vocabulary_size,), for each use in `generated_ids`.

    The last generated token is banned.
    """
    scores.scatter_add_(-1, generated_ids, -penalties[generated_ids])
    scores.scatter_(-1, generated_ids[..., -1:], -torch.inf)


def ban_repeated_trigrams(scores: Tensor, generated_ids: Tensor) -> None:
    """Ban in `scores` each token that would complete a trigram already in `generated_ids`."""
    if generated_ids.shape[-1] > 2:
        matches_last_bigram = (generated_ids[..., :-2] == generated_ids[..., -2:-1]) & (
            generated_ids[..., 1:-1] == generated_ids[..., -1:]
        )
        bans = torch.where(matches_last_bigram, -torch.inf, 0.0)
        scores.scatter_add_(-1, generated_ids[..., 2:], bans)


def apply_coverage_penalty(
    scores: Tensor,
    generated_ids: Tensor,
    keyword_token_ids: Tensor,
    *,
    end_id: int,
    coverage_penalty: float,
    repetition_penalty: float,
) -> None:
    """Encourage each hypothesis in `generated_ids` to use each of its keywords exactly once.

    `keyword_token_ids` is (batch_size, keywords, forms), padded with `PAD_ID`: the tokens that
    express each keyword. All forms of a used keyword lose `repetition_penalty` in `scores`, and
    `end_id` loses `coverage_penalty` for each unused keyword.
    """
    beam_size = generated_ids.shape[1]
    matches = keyword_token_ids[:, None, :, :, None] == generated_ids[:, :, None, None]
    is_used = matches.flatten(3).any(-1)  # (batch_size, beam_size, keywords)
    is_token = (keyword_token_ids != PAD_ID)[:, None].expand(-1, beam_size, -1, -1)
    indices = keyword_token_ids.clamp(min=0).flatten(1)[:, None].expand(-1, beam_size, -1)
    scores.scatter_add_(
        -1, indices, -repetition_penalty * (is_used[..., None] & is_token).flatten(2)
    )
    scores[..., end_id] -= coverage_penalty * (is_token.any(-1) & ~is_used).sum(-1)


def boost_phrases(
    scores: Tensor, generated_ids: Tensor, phrases: Sequence[list[int]], bonus: float
) -> None:
    """Add `bonus` to the next token of each of `phrases`, in the beams that have none of them.

    `scores` and `generated_ids` are one row, without the batch dimension. No score exceeds 0.
    """
    for beam_scores, token_ids in zip(scores, generated_ids.tolist(), strict=True):
        starts = range(len(token_ids) + 1)
        if any(
            token_ids[start:][: len(phrase)] == phrase for phrase in phrases for start in starts
        ):
            continue
        next_ids = {
            phrase[len(token_ids) - start]
            for phrase in phrases
            for start in starts
            if token_ids[start:] == phrase[: len(token_ids) - start]
        }
        beam_scores[[*next_ids]] = (beam_scores[[*next_ids]] + bonus).clamp(max=0)
