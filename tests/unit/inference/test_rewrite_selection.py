import pytest
from hypothesis import given
from hypothesis import strategies as st

from stylecap.config.caption_options import CaptionOptions
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.rewrite_selection import RewriteScorer
from stylecap.inference.rewriter_prompt import scale_gains


def build_scorer(plain, **options):
    request = GenerationRequest.from_captions([plain], "en", CaptionOptions(**options), 1)
    return RewriteScorer(plain, request, "en")


@pytest.mark.parametrize(
    ("text", "is_acceptable"),
    [
        ("All day the red kite flew for the boy in Lisbon.", True),
        ("A boy flies a red kite in Lisbon.", False),  # unchanged
        ("All day the blue kite flew for the boy.", False),
        ("All day the kite flew for the boy and Mark.", False),
        ("All day the kite flew for the boy, at $20.", False),
        ("The boy flew his waterproof kite.", False),
        ("The kite kissed the sky like a lover.", False),  # the plain caption names a child
        ("What a handsome boy is flying the kite.", False),
        ("The boy flew his kite to the.", False),
        ("What a fine day it is.", False),
    ],
)
def test_rewrite_keeps_the_content_and_adds_no_name_or_claim(text, is_acceptable):
    assert build_scorer("A boy flies a red kite in Lisbon.").is_acceptable(text) == is_acceptable


def test_rewrite_over_max_words_is_rejected():
    assert not build_scorer("A dog runs.", max_words=3).is_acceptable("See the dog run.")


def test_rewrite_with_the_subject_outranks_an_equally_probable_one_without():
    scorer = build_scorer("A dog on a beach.")
    texts = "What a day for this dog.", "What a day for this beach."
    with_subject, without_subject = (scorer.compute_score(text, [-1] * 7, 1) for text in texts)
    assert with_subject > without_subject


@given(st.floats(0, 4), st.floats(0, 4), st.floats(0, 4))
def test_gains_rise_with_strength_until_they_saturate(first, second, increase):
    total, raised = (sum(scale_gains([first + extra, second])) for extra in (0, increase))
    assert 0 <= total <= raised + 1e-9 <= scale_gains([2])[0] + 2e-9
