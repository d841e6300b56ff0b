"""The input of one caption's decoding, and the checks that its text must pass."""

from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from stylecap.artifacts.model import CaptionerArtifact
from stylecap.config.caption_options import CaptionOptions
from stylecap.text.content_filter import get_content_filter
from stylecap.text.normalization import format_sentence, is_complete_sentence
from stylecap.text.words import get_function_words, get_relation_words, split_words


@dataclass(frozen=True)
class GenerationRequest:
    """An image's content, and the style in which to caption it."""

    keywords: list[str] = field(default_factory=list)
    shows_child: bool = False
    image_embedding: Tensor | None = None
    """The pooled image features, for a model that has no tagger."""
    options: CaptionOptions = field(default_factory=CaptionOptions)
    confidence: float = 0
    """From 0 to 1: how likely the content is right."""
    plain_captions: list[str] = field(default_factory=list)
    """The base model's candidates, best first, if the model has one."""
    style_weights: list[float] = field(default_factory=list)
    """The weight of each of the model's styles. All zeros mean plain."""

    @classmethod
    def from_keywords(
        cls,
        keywords: list[str],
        language: str,
        options: CaptionOptions | None = None,
        confidence: float = 0,
    ) -> Self:
        """Return the request for an image whose `keywords` are in `language`."""
        shows_child = get_content_filter(language).child.has_match(keywords)
        return cls(
            keywords, shows_child, options=options or CaptionOptions(), confidence=confidence
        )

    @classmethod
    def from_captions(
        cls, captions: list[str], language: str, options: CaptionOptions, confidence: float
    ) -> Self:
        """Return the request to restyle the first of the plain `captions`, in `language`."""
        words = split_words(captions[0], language)
        omitted_words = get_function_words(language) - get_relation_words(language)
        return cls(
            keywords=[word for word in words if word not in omitted_words],
            shows_child=get_content_filter(language).child.has_match(words),
            options=options,
            confidence=confidence,
            plain_captions=captions,
        )

    def is_allowed(self, words: list[str], language: str) -> bool:
        """Return whether `words` in `language` pass the content filter and `options.max_words`."""
        if self.options.max_words and len(words) > self.options.max_words:
            return False
        return get_content_filter(language).is_allowed(words, shows_child=self.shows_child)

    def is_publishable(self, text: str, language: str) -> bool:
        """Return whether `text` is a complete sentence in `language` that passes the filter."""
        is_well_formed = "\ufffd" not in text and is_complete_sentence(text, language)
        return is_well_formed and self.is_allowed(split_words(text, language), language)

    def is_grounded(self, text: str, artifact: CaptionerArtifact) -> bool:
        """Return whether the styles of `artifact` added no color, count or claim to `text`."""
        if not (artifact.keywords and any(self.style_weights)):
            return True
        language, forms = artifact.language, artifact.keywords.forms
        grounded_words = {form for word in self.keywords for form in (word, *forms.get(word, ()))}
        added_words = [word for word in split_words(text, language) if word not in grounded_words]
        return not get_content_filter(language).factual_claims.has_match(added_words)

    def remove_banned_words(self, text: str, language: str) -> str:
        """Return the longest complete sentence that the allowed words of `text` start with.

        This is the fallback for a barely trained model. If no word is left, it returns `…`.
        """
        allowed_words: list[str] = []
        for word in split_words(text, language) or self.keywords:
            if self.is_allowed([*allowed_words, word], language):
                allowed_words.append(word)
        for word_count in range(len(allowed_words), 0, -1):
            sentence = format_sentence(" ".join(allowed_words[:word_count]), language)
            if is_complete_sentence(sentence, language):
                return sentence
        return "…"
