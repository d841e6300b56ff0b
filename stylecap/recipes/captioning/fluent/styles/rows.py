"""The style model's training rows: several examples that are packed behind one prefix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from stylecap.artifacts.specs import StyleModelSpec
from stylecap.inference.rewriter_prompt import RewriterPrompt
from stylecap.text.entities import find_entities_and_claims, find_names
from stylecap.text.pos_tagging import is_noun
from stylecap.text.special_tokens import PAD_ID
from stylecap.text.tokenizer import Tokenizer
from stylecap.text.words import UNSPACED_LANGUAGES, get_function_words, split_words

MAX_LABELS_PER_NOUN = 2
"""A corpus's frequent nouns are its topics, which must not reach the caption of another subject."""


@dataclass(frozen=True)
class Example:
    """A `prompt` and its `target`. `labels` is `target` and the end token, where `PAD_ID` masks."""

    prompt: list[int]
    target: list[int]
    labels: list[int]


@dataclass(frozen=True)
class Row:
    """The fields of one row of a `PackedSequences`, and how the network computes it."""

    token_ids: list[int]
    segment_ids: list[int]
    labels: list[int]
    style_weights: dict[int, float]
    """By style index."""
    is_rewrite: bool
    """Whether the row has plain captions, and so runs with the rewriter."""


class RowBuilder:
    """Builds the rows of the style model `spec`, whose tokenizer is `tokenizer`."""

    def __init__(self, spec: StyleModelSpec, tokenizer: Tokenizer) -> None:
        self._spec, self._tokenizer = spec, tokenizer
        self._prompt, self._language = RewriterPrompt(spec, tokenizer), tokenizer.language

    def encode_corpus(self, sentences: Sequence[str]) -> list[Example]:
        """Return `sentences` as examples with no label on names, numbers, claims and topics."""
        # A word that is a name in one sentence is masked in all, also where it starts one.
        names = {name for sentence in sentences for name in find_names(sentence, self._language)}
        noun_counts: Counter[str] = Counter()
        examples = []
        for sentence in sentences:
            words = split_words(sentence, self._language)
            nouns = [word for word in words if is_noun(word, self._language)]
            noun_counts.update(nouns)
            topics = {noun for noun in nouns if noun_counts[noun] > MAX_LABELS_PER_NOUN}
            masked_words = (
                topics
                | names.intersection(words)
                | find_entities_and_claims(sentence, self._language)
            )
            examples.append(self._encode_example([], sentence, masked_words))
        return examples

    def encode_rewrite(self, plain: str, rewrite: str) -> Example:
        """Return the example in which the caption `plain` becomes `rewrite`."""
        return self._encode_example(self._prompt.encode_caption(plain), rewrite, set())

    def encode_reconstruction(self, plain: str) -> Example:
        """Return the example that reconstructs `plain`, with labels on its content words only.

        Labels on its other tokens would turn every style into a copy of the plain caption.
        """
        prompt, function_words = (
            self._prompt.encode_caption(plain),
            get_function_words(self._language),
        )
        example = self._encode_example(prompt, plain.removesuffix("."), set(function_words))
        return Example(prompt, example.target, [*example.labels[:-1], PAD_ID])

    def pack_examples(
        self, examples: Sequence[Example], style_weights: dict[int, float], description: str = ""
    ) -> Row:
        """Return the row of `examples`, which must all be of one kind."""
        is_rewrite = bool(examples[0].prompt)
        token_ids = (
            self._prompt.encode_prefix(description) if is_rewrite else [self._spec.prompt_token_id]
        )
        segment_ids, labels = [0] * len(token_ids), [PAD_ID] * len(token_ids)
        for segment_id, example in enumerate(examples, 1):
            token_ids += [*example.prompt, self._tokenizer.start_id, *example.target]
            labels += [*[PAD_ID] * len(example.prompt), *example.labels]
            segment_ids += [segment_id] * (len(token_ids) - len(segment_ids))
        return Row(token_ids, segment_ids, labels, style_weights, is_rewrite)

    def _encode_example(self, prompt: list[int], text: str, masked_words: set[str]) -> Example:
        # A word of a script without spaces has no boundaries that a pattern could find.
        boundary = "" if self._language in UNSPACED_LANGUAGES else r"\b"
        matches = regex.finditer(rf"(?i){boundary}\L<words>{boundary}", text, words=masked_words)
        masked_indices = {index for match in matches for index in range(*match.span())}
        target, spans = self._tokenizer.encode_with_offsets(text)
        labels = [
            token_id if masked_indices.isdisjoint(range(*span)) else PAD_ID
            for token_id, span in zip(target, spans, strict=True)
        ]
        return Example(prompt, target, [*labels, self._tokenizer.end_id])
