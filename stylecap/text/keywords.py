"""Keywords: the intermediate representation that images and sentences share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from random import Random
from typing import Self

import numpy as np
from pydantic import BaseModel

from stylecap.config.captioner import KeywordConfig
from stylecap.text.special_tokens import END_ID, START_ID
from stylecap.text.words import get_function_words, get_relation_words, lemmatize_word

FIRST_KEYWORD_ID = 2
# The tagger does not predict a form with a lower fraction of its lemma's uses, such as "sat".
MIN_FORM_FRACTION = 0.03
MAX_FORMS = 8

WordForms = dict[str, list[str]]
"""Inflected forms, by keyword or lemma."""


class KeywordVocabulary(BaseModel):
    """The frequent content words of the plain captions, and the relation words between them.

    Keywords keep the captions' inflections, so that `dogs` stays plural. A keyword sequence keeps
    their order, so that in `red square blue circle` each color stays with its shape.
    """

    words: list[str]
    """The keywords, in the order of their ids."""
    forms: WordForms
    """For each content keyword, the words that express it: `running` has `ran` and `runs`."""
    logit_bias: dict[str, float] = {}
    """Added to the tagger's logits, if its training captions are terser than the target's."""

    def __len__(self) -> int:
        return FIRST_KEYWORD_ID + len(self.words)

    @classmethod
    def from_word_counts(
        cls,
        caption_counts: Counter[str],
        other_counts: Counter[str],
        language: str,
        config: KeywordConfig,
    ) -> Self:
        """Select keywords by `caption_counts`. `other_counts`, of all other text, add forms."""
        function_words, relation_words = get_function_words(language), get_relation_words(language)
        keywords = [
            word
            for word, count in caption_counts.most_common()
            if count >= config.min_count and (word not in function_words or word in relation_words)
        ][: config.max_size]
        forms_by_lemma = _group_by_lemma(caption_counts + other_counts, language)
        forms = {
            word: forms_by_lemma[lemmatize_word(word, language)][:MAX_FORMS] or [word]
            for word in keywords
            if word not in function_words
        }
        return cls(words=keywords, forms=forms)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each keyword."""
        return {word: index for index, word in enumerate(self.words, FIRST_KEYWORD_ID)}

    @cached_property
    def relation_ids(self) -> list[int]:
        """The ids of the relation words, such as `on` and `with`."""
        return [self.ids[word] for word in self.words if word not in self.forms]

    @cached_property
    def lemma_ids(self) -> list[int]:
        """For each id, the id of the first keyword with the same lemma."""
        first_ids: dict[str, int] = {}
        lemma_ids = [START_ID, END_ID]
        for word in self.words:
            canonical_form = self.forms.get(word, [word])[0]
            lemma_ids.append(first_ids.setdefault(canonical_form, self.ids[word]))
        return lemma_ids

    @cached_property
    def repetition_scores(self) -> list[float]:
        """For each id, the logit bias after its lemma is generated. Only relations may repeat."""
        return [0 if index in self.relation_ids else -math.inf for index in range(len(self))]

    def encode(self, words: Sequence[str]) -> list[int]:
        """Return the ids of the distinct content keywords in `words`, in order.

        Between two of them, the last two relation words are included too.
        """
        keyword_ids: list[int] = []
        pending_relation_ids: list[int] = []
        for word in words:
            if word in self.forms and self.ids[word] not in keyword_ids:
                if keyword_ids:
                    keyword_ids += pending_relation_ids[-2:]
                keyword_ids.append(self.ids[word])
                pending_relation_ids = []
            elif word in self.ids and word not in self.forms:
                pending_relation_ids.append(self.ids[word])
        return keyword_ids

    def decode(self, keyword_ids: Iterable[int]) -> list[str]:
        """Return the keywords with `keyword_ids`."""
        return [self.words[keyword_id - FIRST_KEYWORD_ID] for keyword_id in keyword_ids]

    def get_lemmas(self, words: Iterable[str]) -> list[str]:
        """Return each distinct lemma of the content keywords in `words`, as its commonest form."""
        return list(dict.fromkeys(self.forms[word][0] for word in words if word in self.forms))

    def find_new_forms(self, counts: Counter[str], language: str) -> WordForms:
        """Return the keywords' forms that are in a new text's word `counts` but not in `forms`."""
        forms_by_lemma = _group_by_lemma(counts, language)
        new_forms = {}
        for word, known_forms in self.forms.items():
            candidates = forms_by_lemma[lemmatize_word(word, language)][:MAX_FORMS]
            if forms := [form for form in candidates if form not in known_forms]:
                new_forms[word] = forms
        return new_forms

    def with_extra_forms(self, extra_forms: WordForms) -> Self:
        """Return a copy with `extra_forms` appended to `forms`."""
        forms = {word: forms + extra_forms.get(word, []) for word, forms in self.forms.items()}
        return type(self)(words=self.words, forms=forms, logit_bias=self.logit_bias)

    def with_logit_bias(self, lemma_biases: np.ndarray) -> Self:
        """Return a copy with `lemma_biases`, which are in nats and indexed by `lemma_ids`."""
        logit_bias = {
            word: round(float(lemma_biases[self.lemma_ids[self.ids[word]]]), 2)
            for word in self.forms
        }
        return self.model_copy(update={"logit_bias": logit_bias})


class KeywordMatcher:
    """Maps the words of style text to keywords in the captions' forms: `ran` yields `running`.

    `caption_counts` are the word counts of the plain captions. `words` holds every word that
    matches a keyword of `vocabulary`.
    """

    def __init__(self, vocabulary: KeywordVocabulary, caption_counts: Counter[str]) -> None:
        self.vocabulary, self._caption_counts = vocabulary, caption_counts
        self._keywords_by_form = defaultdict(list)
        for keyword, forms in vocabulary.forms.items():
            for form in forms:
                self._keywords_by_form[form].append(keyword)
        for form, keywords in self._keywords_by_form.items():
            lemma_count = sum(caption_counts[keyword] for keyword in keywords)
            if form in keywords and caption_counts[form] >= MIN_FORM_FRACTION * lemma_count:
                self._keywords_by_form[form] = [form]
        self.words = set(self._keywords_by_form)

    def match_word(self, word: str, rng: Random) -> str:
        """Sample a keyword for `word`, by caption frequency. Return `word` if it matches none."""
        candidates = self._keywords_by_form.get(word, [word])
        weights = [self._caption_counts[candidate] or 1 for candidate in candidates]
        return rng.choices(candidates, weights)[0]


def _group_by_lemma(counts: Counter[str], language: str) -> WordForms:
    """Return the content words that occur more than once, by lemma, the most frequent first."""
    forms_by_lemma, function_words = defaultdict(list), get_function_words(language)
    for word, count in counts.most_common():
        if count > 1 and word not in function_words:
            forms_by_lemma[lemmatize_word(word, language)].append(word)
    return forms_by_lemma
