from hypothesis import given
from hypothesis import strategies as st

from stylecap.evaluation.metrics.ptb_tokenizer import tokenize_caption

TEXTS = st.text() | st.text("abc ,.st")


@given(TEXTS)
def test_tokens_contain_no_whitespace_or_meteor_separator(text):
    tokens = tokenize_caption(text)
    assert tokens == " ".join(tokens).split()
    assert "|" not in "".join(tokens)


@given(TEXTS)
def test_fast_path_matches_general_path(text):
    assert tokenize_caption(text) == tokenize_caption(f"{text}\n")  # a newline disables it


def test_initials_and_abbreviations_keep_their_period():
    expected = ["a", "u.", "miami", "shirt", "in", "ft.", "spokane"]
    assert tokenize_caption("A U. Miami shirt in Ft. Spokane.") == expected
