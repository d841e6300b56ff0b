"""Word frequencies by domain, with which training selects sentences and calibrates strengths."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

MAX_PART_COUNT, SENTENCES_PER_PART = 8, 500
RATE_SMOOTHING = 4e-5
"""Added to every rate, so that only a fairly frequent word can distinguish a domain."""
MIN_LOG_RATIO, MAX_LOG_RATIO = 0.2, 2.5


@dataclass(frozen=True)
class WordLogRatios:
    """The clipped log of how much more often a style uses each word than the plain captions do."""

    log_ratios: Mapping[str, float]

    def score_words(self, words: Iterable[str]) -> float:
        """Return the sum of the log-ratios of `words`."""
        return sum(self.log_ratios.get(word, 0) for word in words)

    def compute_recognition(self, texts: Iterable[Iterable[str]], threshold: float) -> float:
        """Return the mean probability that `texts` are in the style. At `threshold` it is 0.5."""
        scores = np.array([self.score_words(words) for words in texts])
        return float(np.mean(1 + np.tanh((scores - threshold) / 4)) / 2)


class WordStatistics:
    """Naive Bayes on the word rates of the `plain_counts`, which are domain 0, and of `styles`.

    Each of `styles` is a list of tokenized sentences, in the order of its corpus.
    """

    def __init__(
        self, plain_counts: Counter[str], styles: Sequence[Sequence[Sequence[str]]]
    ) -> None:
        vocabulary = dict.fromkeys(chain(plain_counts, *(chain(*style) for style in styles)))
        self.word_ids = {word: index for index, word in enumerate(vocabulary)}
        plain_rates = np.array([plain_counts[word] for word in vocabulary])
        self.rates = np.stack(
            [plain_rates / max(1, plain_counts.total()), *map(self._compute_rates, styles)]
        )
        self._log_rates = np.log(self.rates + RATE_SMOOTHING).T

    def compute_log_odds(self, domain_index: int, texts: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the log-odds that each of the tokenized `texts` is from `domain_index`."""
        ids = ([self.word_ids[word] for word in words if word in self.word_ids] for words in texts)
        scores = np.array([self._log_rates[rows].sum(0) for rows in ids])
        scores = scores.reshape(len(texts), len(self.rates))
        return scores[:, domain_index] - np.logaddexp.reduce(np.delete(scores, domain_index, 1), 1)

    def compute_log_ratios(self, domain_index: int) -> WordLogRatios:
        """Return the log-ratios of the domain `domain_index` to the plain captions."""
        ratios = self._log_rates[:, domain_index] - self._log_rates[:, 0]
        values = ratios.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO).round(1).tolist()
        pairs = zip(self.word_ids, values, strict=True)
        return WordLogRatios({word: ratio for word, ratio in pairs if abs(ratio) >= MIN_LOG_RATIO})

    def _compute_rates(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the median over parts of the corpus, so that one book's topic counts little."""
        count = len(sentences)
        part_count = min(MAX_PART_COUNT, 1 + count // SENTENCES_PER_PART)
        rates = np.zeros((part_count, len(self.word_ids)))
        for index, row in enumerate(rates):
            part = sentences[index * count // part_count : (index + 1) * count // part_count]
            word_counts = Counter(chain(*part))
            row[[self.word_ids[word] for word in word_counts]] = list(word_counts.values())
        return np.median(rates / np.maximum(rates.sum(1, keepdims=True), 1), 0)
