"""The checks that a sampled rewrite must pass, and the score that ranks those which do."""

from statistics import mean

import regex

from stylecap.inference.generation_request import GenerationRequest
from stylecap.text.content_filter import get_content_filter
from stylecap.text.entities import find_entities_and_claims
from stylecap.text.pos_tagging import is_noun
from stylecap.text.words import (
    get_function_words,
    has_repeated_trigram,
    lemmatize_word,
    split_words,
)

OPENING_TOKEN_COUNT = 2
"""These first tokens are not scored, since the likeliest opening would win for every image."""
RECALL_WEIGHT, SUBJECT_WEIGHT, NOVELTY_WEIGHT = 0.8, 0.6, 0.22
MAX_REWARDED_NEW_WORDS = 6
REPETITION_PENALTY, NEW_NOUN_PENALTY = 0.45, 0.08
OVERLENGTH_PENALTY, MAX_UNPENALIZED_WORDS = 0.05, 16  # most errors are in a long caption's end
LOOSE_CLAUSE_PENALTY = 0.3
MIN_RECALL = 0.25

# The narrator's remark after a description. The rewriter overuses it, and it seldom follows.
_LOOSE_CLAUSE = regex.compile(r", (?:and|but) I\b")


class RewriteScorer:
    """Compares rewrites in `language` with the caption `plain`, which `request` asks to restyle."""

    def __init__(self, plain: str, request: GenerationRequest, language: str) -> None:
        self._request, self._language = request, language
        self._words = split_words(plain, language)
        content_words = self._select_content_words(self._words)
        nouns = [word for word in content_words if is_noun(word, language)] or content_words
        self._lemmas = set(self._lemmatize_words(self._words))
        self._noun_lemmas = self._lemmatize_words(nouns)

    def is_acceptable(self, text: str) -> bool:
        """Return whether `text` is well formed, keeps some content and adds no name or claim."""
        language, words = self._language, split_words(text, self._language)
        added_words = [word for word in words if lemmatize_word(word, language) not in self._lemmas]
        content_filter = get_content_filter(language)
        shows_child = self._request.shows_child or content_filter.child.has_match(words)
        return (
            self._request.is_publishable(text, language)
            and not (shows_child and content_filter.appearance.has_match(words))
            and words != self._words
            and self._compute_recall(words) >= MIN_RECALL
            and not has_repeated_trigram(text, language)
            and find_entities_and_claims(text, language).isdisjoint(added_words)
            and not content_filter.derogatory.has_match(added_words)
        )

    def compute_score(self, text: str, log_probabilities: list[float], strength: float) -> float:
        """Return the rank of `text`: higher if fluent, faithful and, by `strength`, novel."""
        words = split_words(text, self._language)
        lemmas = self._lemmatize_words(words)
        content_lemmas = self._lemmatize_words(self._select_content_words(words))
        new_words = {
            word for word, lemma in zip(words, lemmas, strict=True) if lemma not in self._lemmas
        }
        return (
            mean(log_probabilities[OPENING_TOKEN_COUNT:] or log_probabilities)
            + RECALL_WEIGHT * self._compute_recall(words)
            + SUBJECT_WEIGHT * any(lemma in lemmas for lemma in self._noun_lemmas[:1])
            + NOVELTY_WEIGHT * strength * min(len(new_words), MAX_REWARDED_NEW_WORDS)
            - REPETITION_PENALTY * (len(content_lemmas) - len(set(content_lemmas)))
            - NEW_NOUN_PENALTY * sum(is_noun(word, self._language) for word in new_words)
            - OVERLENGTH_PENALTY * max(0, len(words) - MAX_UNPENALIZED_WORDS)
            - LOOSE_CLAUSE_PENALTY * bool(_LOOSE_CLAUSE.search(text))
        )

    def _compute_recall(self, words: list[str]) -> float:
        lemmas = set(self._lemmatize_words(words))
        return mean([lemma in lemmas for lemma in self._noun_lemmas] or [1])

    def _select_content_words(self, words: list[str]) -> list[str]:
        return [word for word in words if word not in get_function_words(self._language)]

    def _lemmatize_words(self, words: list[str]) -> list[str]:
        return [lemmatize_word(word.partition("'")[0], self._language) for word in words]
