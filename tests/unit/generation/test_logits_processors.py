import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.generation.logits_processors import (
    apply_coverage_penalty,
    ban_repeated_trigrams,
    boost_phrases,
)
from stylecap.text.special_tokens import PAD_ID


@given(st.lists(st.integers(0, 3), max_size=12))
def test_exactly_the_tokens_that_repeat_a_trigram_are_banned(token_ids):
    scores = torch.zeros(1, 1, 4)
    ban_repeated_trigrams(scores, torch.tensor([[token_ids]], dtype=torch.long))
    trigrams = set(zip(token_ids, token_ids[1:], token_ids[2:], strict=False))
    expected = [(*token_ids[-2:], token_id) in trigrams for token_id in range(4)]
    assert scores.isinf().flatten().tolist() == expected


def test_coverage_penalizes_used_keywords_and_ending_before_unused_ones():
    scores, keyword_token_ids = torch.zeros(1, 1, 6), torch.tensor([[[2, 3], [4, PAD_ID]]])
    penalties = {"coverage_penalty": 5, "repetition_penalty": 2.0}
    apply_coverage_penalty(scores, torch.tensor([[[3]]]), keyword_token_ids, end_id=1, **penalties)
    assert scores.flatten().tolist() == [0, -5, -2, -2, 0, 0]


def test_boost_phrases_raises_the_next_token_until_a_phrase_is_complete():
    scores = torch.full((3, 6), -2.0)
    scores[:, 5] = -0.5
    generated_ids = torch.tensor([[0, 0, 0], [0, 0, 3], [3, 4, 0]])

    boost_phrases(scores, generated_ids, [[3, 4], [5]], 1.0)

    assert scores.tolist() == [
        [-2, -2, -2, -1, -2, 0],
        [-2, -2, -2, -1, -1, 0],
        [-2, -2, -2, -2, -2, -0.5],
    ]
