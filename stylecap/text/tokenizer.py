"""The tokenizer of captioners and translators: text to token ids, and back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Self

import regex
import tokenizers
from pydantic import Field
from tokenizers import decoders, models

from stylecap.config import Config
from stylecap.text.normalization import normalize_sentences, normalize_typography
from stylecap.text.special_tokens import END_ID, START_ID
from stylecap.text.words import TOKEN_PATTERN, segment_words

_LETTERS = regex.compile(r"\p{L}+")


class TokenizerConfig(Config):
    """How a `Tokenizer` processes text around its backend."""

    language: str
    start_id: int = START_ID
    end_id: int = END_ID
    use_word_segmentation: bool = True
    """Whether spaces are inserted between the words of Chinese and Japanese before encoding."""
    normalization: Literal["none", "collapse_spacing", "preserve_spacing"] = "none"
    """`none` keeps line breaks. The other two select the mode of `normalize_sentences`."""
    truecase_forms: dict[str, str] = Field(default_factory=dict)
    """For a word-level vocabulary, which is lower-cased, the usual case of each name."""

    def normalize_texts(self, texts: Sequence[str]) -> Sequence[str]:
        """Return `texts` after the configured `normalization`."""
        if self.normalization == "none":
            return texts
        preserve_spacing = self.normalization == "preserve_spacing"
        return normalize_sentences(texts, self.language, preserve_spacing=preserve_spacing)

    def segment_text(self, text: str) -> str:
        """Return `text` with spaces between its words, if `use_word_segmentation` is set."""
        return segment_words(text, self.language) if self.use_word_segmentation else text

    def split_into_words(self, text: str) -> list[str]:
        """Return the lower-cased words and punctuation of `text`, for a word-level vocabulary."""
        return TOKEN_PATTERN.findall(self.segment_text(text).lower())


@dataclass(frozen=True)
class Tokenizer:
    """A Hugging Face tokenizer, with the text processing that its `config` specifies."""

    backend: tokenizers.Tokenizer
    config: TokenizerConfig

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Return the tokenizer that `to_dict` turned into `values`."""
        backend = tokenizers.Tokenizer.from_str(json.dumps(values["backend"]))
        return cls(backend, TokenizerConfig.model_validate(values["config"]))

    def to_dict(self) -> dict[str, Any]:
        """Return the whole tokenizer as JSON-compatible values."""
        return {"backend": json.loads(self.backend.to_str()), "config": self.config.model_dump()}

    def __len__(self) -> int:
        return self.backend.get_vocab_size()

    @property
    def language(self) -> str:
        """The ISO 639 code of the text."""
        return self.config.language

    @property
    def start_id(self) -> int:
        """The token that precedes a sequence."""
        return self.config.start_id

    @property
    def end_id(self) -> int:
        """The token that ends a sequence."""
        return self.config.end_id

    @cached_property
    def is_word_level(self) -> bool:
        """Whether the tokens are lower-cased words, which record neither case nor spacing."""
        return isinstance(self.backend.model, models.WordLevel) and self.backend.decoder is None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of each of `texts`, without the start and end tokens."""
        return self.encode_normalized(self.config.normalize_texts(texts))

    def encode_normalized(self, texts: Sequence[str]) -> list[list[int]]:
        """Return `encode(texts)` for `texts` that have been through `config.normalize_texts`."""
        self.backend.encode_special_tokens = True  # a `</s>` in the user's text is ordinary text
        inputs: list[Any]
        if self.is_word_level:
            inputs = [self.config.split_into_words(text) for text in texts]
        else:  # after a space, the first word has the same tokens as it has elsewhere
            inputs = [text and f" {self.config.segment_text(text)}" for text in texts]
        encodings = self.backend.encode_batch_fast(
            inputs, is_pretokenized=self.is_word_level, add_special_tokens=False
        )
        return [encoding.ids for encoding in encodings]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the subword ids of `text` as it is, and the span of characters of each."""
        self.backend.encode_special_tokens = True
        encoding = self.backend.encode(f" {text}", add_special_tokens=False)
        return encoding.ids, [(max(0, start - 1), end - 1) for start, end in encoding.offsets]

    def decode(self, token_ids: Sequence[int]) -> str:
        """Return the text of `token_ids`.

        Subwords are decoded losslessly, with U+FFFD for bytes that are not valid UTF-8.
        Word-level tokens are detokenized and truecased.
        """
        text = self.backend.decode(list(token_ids)).strip(" ")
        if not self.is_word_level:
            return text
        # Truecasing comes last, so that `pH` keeps its case at the start of a sentence.
        text, forms = normalize_typography(text, self.language), self.config.truecase_forms
        return _LETTERS.sub(lambda word: forms.get(word[0].lower(), word[0]), text)

    @cached_property
    def pieces(self) -> list[str]:
        """The text of each token, after a space if it starts a word. Special tokens are empty."""
        token_ids = range(len(self))
        if self.is_word_level:
            pieces = self.backend.decode_batch([[token_id] for token_id in token_ids])
            return [f" {piece}" if piece[:1].isalnum() else piece for piece in pieces]
        # Other decoders treat a text's first token specially: SentencePiece's strips its space,
        # and WordPiece's keeps its `##`. So each token is decoded after an ordinary one.
        is_byte_level = isinstance(self.backend.decoder, decoders.ByteLevel)
        prefix = [] if is_byte_level else [*islice(filter(self._is_word_token, token_ids), 1)]
        prefix_length = len(self.backend.decode(prefix))
        texts = self.backend.decode_batch([[*prefix, token_id] for token_id in token_ids])
        return [text[prefix_length:] for text in texts]

    def _is_word_token(self, token_id: int) -> bool:
        """Return whether `token_id` decodes to letters, and is not a byte-fallback token."""
        text = self.backend.decode([token_id])
        return text.isalpha() and text in (self.backend.id_to_token(token_id) or "")
