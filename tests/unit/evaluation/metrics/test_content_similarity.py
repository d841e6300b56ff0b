import pytest
from hypothesis import given
from hypothesis import strategies as st
from textblob.en import tag

from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.evaluation.metrics.content_similarity import ContentSimilarity
from stylecap.text.pos_tagging import get_pos_tag


@given(st.sampled_from(["dogs", "sleeps", "12", "quilted"]) | st.text("adegilnsy", min_size=1))
def test_pos_tags_match_textblob(word):
    assert get_pos_tag(word) == tag(word, tokenize=False)[0][1]


def test_content_similarity_is_f_score_of_nouns_with_synonyms():
    references = [["A dog sleeps on the sofa .", "The dog has a ball and a bone ."]]
    captions = ["The dogs lay on the couch of the king."]
    scores = CaptionEvaluator(references, "en").compute_scores("plain", captions, java=False)
    expected = {"n_p": 2, "n_r": 2, "p": 2 / 3, "r": 2 / 4, "cs": 4 / 7}
    assert {name: float(scores[name]) for name in expected} == pytest.approx(expected)


def test_subject_is_a_noun_on_which_the_references_agree():
    references = [["a", "dog", "on", "grass"], ["a", "dog"], ["a", "dog", "with", "a", "ball"]]
    captions = [["two", "dogs"], ["a", "ball", "on", "grass"]]
    assert ContentSimilarity([references] * 2).detect_subjects(captions) == [True, False]
