"""The construction of domains from corpora, and their rows in a task."""

from stylecap.data.readers.style_text import StyleCorpus
from stylecap.data.samplers import RowSplit
from stylecap.recipes.captioning.domains import (
    Domain,
    Sentence,
    build_corpus_domain,
    compute_row_splits,
)


def test_content_filter_and_pool_limit_are_counted(stylecap_logs):
    sentences = ["What the fuck is that?", *(f"The ship sailed {n} miles." for n in range(39))]

    build_corpus_domain(StyleCorpus("sea", sentences), "en", max_sentences=20)

    expected = "over the writing.pool limit: 20, rejected by the content filter: 1"
    assert expected in stylecap_logs.text


def test_row_splits_are_consecutive():
    sentence = Sentence("A dog.", ["a", "dog"])
    domains = [
        Domain("plain", [sentence] * 3, [sentence]),
        Domain("sea", [sentence], [sentence] * 2),
    ]
    assert compute_row_splits(domains) == {"plain": RowSplit(0, 3, 4), "sea": RowSplit(4, 5, 7)}
