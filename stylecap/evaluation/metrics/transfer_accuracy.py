"""The style classifiers behind transfer accuracy (DLN, Eq. 19).

They are for evaluation only: training and decoding must not import this module.
"""

from collections.abc import Sequence
from functools import cache, lru_cache, partial

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from stylecap.data.readers.style_text import StyleCorpus
from stylecap.evaluation.metrics.segmentation import segment_words

MAX_SENTENCES_PER_CLASS = 20_000
TOKEN_CACHE_SIZE = 2**17


class StyleClassifiers:
    """Logistic regressions over `plain_captions` and `corpora` in `language`, fitted on first use.

    The features are word unigrams and bigrams, so line breaks and punctuation have no effect.
    """

    def __init__(
        self, plain_captions: Sequence[str], corpora: Sequence[StyleCorpus], language: str
    ) -> None:
        # The classifiers share most of their texts, so each text is tokenized once.
        self._tokenize = lru_cache(TOKEN_CACHE_SIZE)(partial(segment_words, language=language))
        self._train_texts = {"plain": _subsample_texts(plain_captions)}
        self.held_out: dict[str, list[str]] = {}
        """For each style, the sentences of its corpus that no classifier is fitted on."""
        for corpus in corpora:
            train_sentences, self.held_out[corpus.name] = corpus.split_held_out()
            self._train_texts[corpus.name] = _subsample_texts(train_sentences)
        self._get_classifier = cache(self._fit_classifier)

    def classify_against_plain(self, style: str, texts: Sequence[str]) -> np.ndarray:
        """Return whether each of `texts` is classified as `style` and not as plain (T)."""
        return self._get_classifier("plain", style).predict(texts) == style

    def classify_against_all(self, style: str, texts: Sequence[str]) -> np.ndarray:
        """Return whether each of `texts` is classified as `style` among all classes (T-all)."""
        return self._get_classifier(*self._train_texts).predict(texts) == style

    def classify_among_styles(self, style: str, texts: Sequence[str]) -> np.ndarray:
        """Return whether each of `texts` is classified as `style` among two or more styles."""
        return self._get_classifier(*self.held_out).predict(texts) == style

    def _fit_classifier(self, *class_names: str) -> Pipeline:
        vectorizer = TfidfVectorizer(
            tokenizer=self._tokenize,
            token_pattern=None,
            ngram_range=(1, 2),
            min_df=2,
            sublinear_tf=True,
        )
        classifier = LogisticRegression(alpha=0.25, class_weight="balanced", max_iter=300)
        texts = [text for name in class_names for text in self._train_texts[name]]
        labels = [name for name in class_names for _ in self._train_texts[name]]
        return make_pipeline(vectorizer, classifier).fit(texts, labels)


def _subsample_texts(texts: Sequence[str]) -> list[str]:
    """Return up to `MAX_SENTENCES_PER_CLASS` evenly spaced `texts`."""
    sample_count = min(len(texts), MAX_SENTENCES_PER_CLASS)
    return [texts[index * len(texts) // sample_count] for index in range(sample_count)]
