import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from stylecap.evaluation.metrics.self_bleu import compute_self_bleu

TOKENS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=8)


@given(st.lists(TOKENS, min_size=2, max_size=6))
def test_self_bleu_matches_nltk_leave_one_out_bleu(captions):
    scores, smoothing = compute_self_bleu(captions), SmoothingFunction().method1
    for order in range(2, 6):
        weights = [1 / order] * order
        expected = [
            sentence_bleu(captions[:index] + captions[index + 1 :], caption, weights, smoothing)
            for index, caption in enumerate(captions)
        ]
        assert scores[f"self_bleu_{order}"].get_per_image_values() == pytest.approx(expected)
