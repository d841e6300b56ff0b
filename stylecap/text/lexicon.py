"""A bilingual lexicon from the words of a caption to keywords in another language.

A unit is a source word, or two that are translated together. A translation is a sequence of target
words, joined by spaces.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, pairwise
from random import Random

from stylecap.text.alignment import Sentences, align_words
from stylecap.text.words import UNSPACED_LANGUAGES

TranslationCounts = dict[str, dict[str, float]]
"""For each unit, the count of each translation into content words, which is often empty."""

MAX_TRANSLATION_WORDS = 3
MIN_KEYWORD_FRACTION = 0.25  # of a unit's translations, which must contain keywords
# The counts of its best translation from which a word or a bigram is not split.
MIN_WORD_COUNT = 2
MIN_BIGRAM_COUNT = 4
# A unit is a function word if it is frequent, and its translation is usually empty.
MIN_FUNCTION_WORD_COUNT = 20
MIN_EMPTY_FRACTION = 0.6
MIN_PART_LENGTH = 4  # letters of a compound's part or a stem, in a language with spaces
MAX_COMPOUND_LENGTH = 40  # letters; the rest of a word is not searched for parts


def count_translations(
    sources: Sentences,
    targets: Sentences,
    function_words: Collection[str],
    bigrams: Collection[str],
) -> TranslationCounts:
    """Align `sources` with `targets`, and count the translations of each word and of `bigrams`.

    The target language's `function_words` are left out of the translations.
    """
    aligned_words: list[list[str]] = [[] for sentence in sources for _ in sentence]
    for word, position in zip(chain(*targets), align_words(sources, targets).tolist(), strict=True):
        if position >= 0 and word not in function_words and word not in aligned_words[position]:
            aligned_words[position].append(word)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    translations = iter(aligned_words)
    for sentence in sources:
        word_translations = [(word, next(translations)) for word in sentence]
        for word, translation in word_translations:
            counts[word][" ".join(translation)] += 1
        for (first, first_words), (second, second_words) in pairwise(word_translations):
            if (bigram := f"{first} {second}") in bigrams:
                counts[bigram][" ".join(dict.fromkeys(first_words + second_words))] += 1
    return {unit: dict(unit_counts) for unit, unit_counts in counts.items()}


class Lexicon:
    """Translation probabilities from units of `language` to keywords. All words are lemmas.

    `count_tables` are summed. `keyword_counts` are the keywords' frequencies in the target
    language's captions. Each keyword is weighted by the ratio of that frequency to its frequency in
    `count_tables`, to the power `domain_adaptation`.
    """

    def __init__(
        self,
        count_tables: Iterable[TranslationCounts],
        keyword_counts: Mapping[str, int],
        language: str,
        domain_adaptation: float,
    ) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        corpus_counts: Counter[str] = Counter()
        for table in count_tables:
            for unit, counts in table.items():
                self._counts[unit].update(counts)
                corpus_counts.update(
                    {word: count for words, count in counts.items() for word in words.split()}
                )
        scale = max(1, corpus_counts.total()) / sum(keyword_counts.values())
        self._keyword_weights = {
            word: (scale * count / (corpus_counts[word] + 5)) ** domain_adaptation
            for word, count in keyword_counts.items()
        }
        self._min_part_length = 1 if language in UNSPACED_LANGUAGES else MIN_PART_LENGTH
        self.get_translations = cache(self._compute_translations)
        self._get_parts = cache(self._split_compound)

    def translate_words(self, words: Sequence[str]) -> list[str]:
        """Return the distinct keywords of a caption's `words`, in the caption's order.

        Each unit's translation is sampled, with `words` as the seed.
        """
        rng, keywords = Random(" ".join(words)), []
        for unit in self.split_into_units(words):
            if probabilities := self.get_translations(unit):
                (translation,) = rng.choices(list(probabilities), list(probabilities.values()))
                keywords += translation.split()
        return list(dict.fromkeys(keywords))

    def split_into_units(self, words: Sequence[str]) -> Iterator[str]:
        """Yield the units of `words`: known bigrams are joined, and rare compounds are split."""
        stack = list(reversed(words))
        while stack:
            word = stack.pop()
            if stack and self._is_known_bigram(f"{word} {stack[-1]}"):
                yield f"{word} {stack.pop()}"
            else:
                yield from self._get_parts(word)

    def is_untranslatable(self, unit: str) -> bool:
        """Return whether `unit` has no translation into keywords, and is not a function word."""
        return not self.get_translations(unit) and not self._is_function_word(unit)

    def _compute_translations(self, unit: str) -> dict[str, float]:
        """Return the probability of each translation of `unit` into keywords, the highest first.

        Without enough such translations, a unit that is itself a keyword is copied.
        """
        counts = self._count_keyword_translations(unit)
        if counts.total() <= MIN_KEYWORD_FRACTION * self._counts[unit].total():
            is_copied = unit in self._keyword_weights and not self._is_function_word(unit)
            return {unit: 1} if is_copied else {}
        scores = {}
        for translation, count in counts.items():
            weights = [self._keyword_weights[word] for word in translation.split()]
            geometric_mean = math.prod(weights) ** (1 / len(weights))
            scores[translation] = (count * geometric_mean) ** 2
        total_score = sum(scores.values())
        ranked_scores = sorted(scores.items(), key=lambda item: -item[1])
        return {translation: score / total_score for translation, score in ranked_scores}

    def _count_keyword_translations(self, unit: str) -> Counter[str]:
        """Return the translation counts of `unit`, with each reduced to its keywords."""
        counts: Counter[str] = Counter()
        for translation, count in self._counts[unit].items():
            keywords = [word for word in translation.split() if word in self._keyword_weights]
            if 0 < len(keywords) <= MAX_TRANSLATION_WORDS:
                counts[" ".join(keywords)] += count
        return counts

    def _count_best_translation(self, unit: str) -> int:
        best_translation = next(iter(self.get_translations(unit)))
        return self._count_keyword_translations(unit)[best_translation]

    def _is_function_word(self, unit: str) -> bool:
        counts = self._counts[unit]
        total_count = counts.total()
        is_frequent = total_count >= MIN_FUNCTION_WORD_COUNT
        return is_frequent and counts[""] >= MIN_EMPTY_FRACTION * total_count

    def _is_known_word(self, word: str) -> bool:
        if not (translations := self.get_translations(word)):
            return False
        return word in translations or self._count_best_translation(word) >= MIN_WORD_COUNT

    def _is_known_bigram(self, bigram: str) -> bool:
        if not self.get_translations(bigram):
            return False
        return self._count_best_translation(bigram) >= MIN_BIGRAM_COUNT

    def _split_compound(self, word: str) -> list[str]:
        """Split a rare `word` into known words, if they cover half of it: 黑狗 is 黑 and 狗."""
        if self._is_known_word(word) or self._is_function_word(word):
            return [word]
        # For each prefix of `word`: the best sum of squared part lengths, and those parts.
        best_splits: list[tuple[int, list[str]]] = [(0, [])]
        for end in range(1, min(len(word), MAX_COMPOUND_LENGTH) + 1):
            candidates = [best_splits[-1]]
            for start in range(end - self._min_part_length + 1):
                if self._is_known_word(part := word[start:end]):
                    score, parts = best_splits[start]
                    candidates.append((score + len(part) ** 2, [*parts, part]))
            best_splits.append(max(candidates))
        _, parts = best_splits[-1]
        return parts if 2 * sum(map(len, parts)) >= len(word) else [word]
