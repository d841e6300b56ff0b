"""The selection of the corpus sentences from which a style's gains are learned."""

import regex

from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.style_text import StyleCorpus
from stylecap.errors import DataError
from stylecap.recipes.captioning.domains import (
    Domain,
    Sentence,
    build_corpus_domain,
    shuffle_sentences,
)
from stylecap.text.entities import find_names

MIN_WORDS, MAX_WORDS = 5, 26  # in a sentence of the length of a caption
MAX_CHARACTERS = 400
_NON_CAPTION_CHARACTER = regex.compile(r"[\"“”()\[\]\p{N}]|(?<!\w)'")


def select_voice_sentences(
    corpus: StyleCorpus, language: str, pool_size: int, train_count: int, valid_count: int
) -> Domain:
    """Return at most `train_count` and `valid_count` of `pool_size` sentences of `corpus`.

    Those that could be captions come first: of a caption's length, without names or quotations.
    """
    domain, skipped = build_corpus_domain(corpus, language, pool_size), SkipCounts()
    if not domain.train:
        raise DataError(f"the content filter rejects every sentence of the style {corpus.name!r}.")

    def count_violations(sentence: Sentence) -> int:
        return (
            (not MIN_WORDS <= len(sentence.words) <= MAX_WORDS)
            + bool(_NON_CAPTION_CHARACTER.search(sentence.text))
            + bool(find_names(sentence.text, language))
        )

    def select_from_split(sentences: list[Sentence], count: int) -> list[Sentence]:
        selected = sorted(shuffle_sentences(sentences), key=count_violations)[:count]
        skipped["not needed to learn the style"] += len(sentences) - len(selected)
        skipped[f"text after {MAX_CHARACTERS} characters"] += sum(
            len(sentence.text) > MAX_CHARACTERS for sentence in selected
        )
        return [
            Sentence(sentence.text[:MAX_CHARACTERS], sentence.words)
            for sentence in shuffle_sentences(selected)
        ]

    train = select_from_split(domain.train, train_count)
    valid = select_from_split(domain.valid, valid_count)
    log_skip_counts(repr(corpus.name), skipped)
    return Domain(corpus.name, train, valid)
