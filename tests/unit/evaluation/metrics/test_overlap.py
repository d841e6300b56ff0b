import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from stylecap.evaluation.metrics.overlap import compute_overlap_scores

TOKENS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=8)
CAPTION_AND_REFERENCES = st.tuples(TOKENS | st.just([]), st.lists(TOKENS, min_size=1))


@given(st.lists(CAPTION_AND_REFERENCES, min_size=2))
def test_overlap_scores_match_pycocoevalcap(examples):
    captions, references = zip(*examples, strict=True)
    inputs = (
        {index: [*map(" ".join, texts)] for index, texts in enumerate(references)},
        {index: [" ".join(tokens)] for index, tokens in enumerate(captions)},
    )
    expected = {"cider": Cider().compute_score(*inputs), "rouge_l": Rouge().compute_score(*inputs)}
    bleu_results = zip(*Bleu(4).compute_score(*inputs, verbose=0), strict=True)
    expected |= {f"bleu_{order}": result for order, result in enumerate(bleu_results, 1)}

    scores = compute_overlap_scores(captions, references)
    for name, (corpus_score, image_scores) in expected.items():
        assert float(scores[name]) == pytest.approx(corpus_score), name
        assert scores[name].get_per_image_values() == pytest.approx(list(image_scores)), name
