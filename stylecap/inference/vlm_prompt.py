"""The base model's prompt, which training and inference build alike."""

from collections.abc import Sequence
from typing import NamedTuple

import tokenizers

from stylecap.artifacts.base_model import ChatTemplate, VlmBackboneSpec
from stylecap.models.pretrained_lm import IMAGE_ID
from stylecap.text.tokenizer import Tokenizer, TokenizerConfig


class PromptText(NamedTuple):
    """The text that follows the image. Stored models were trained on its exact wording."""

    hints: Sequence[str] = ()
    """Nouns that match the image, which the caption may use."""
    subject: str = ""
    """A noun that the caption must use. It replaces `hints`."""
    context: str = ""

    def format_text(self) -> str:
        """Return the text of the prompt."""
        nouns = (
            f"Use the word: {self.subject}" if self.subject else f"Tags: {', '.join(self.hints)}"
        )
        return f"{nouns}\nTitle: {self.context}" if self.context else nouns


class PromptEncoder:
    """Tokenizes prompts for the model of `backbone`, whose captions are in `language`."""

    def __init__(self, backbone: VlmBackboneSpec, template: ChatTemplate, language: str) -> None:
        path = backbone.model.get_directory() / "tokenizer.json"
        backend = tokenizers.Tokenizer.from_file(str(path))
        backend.no_padding()
        backend.no_truncation()
        config = TokenizerConfig(
            language=language,
            start_id=template.start_id,
            end_id=template.end_id,
            use_word_segmentation=False,
        )
        self.tokenizer, self._template = Tokenizer(backend, config), template
        self.image_ids = [*template.prefix_ids, *[IMAGE_ID] * template.image_length]
        """The start of every prompt, up to the end of the image."""

    def encode_texts(self, texts: Sequence[PromptText]) -> list[list[int]]:
        """Return the tokens between the image and the start token, for each of `texts`."""
        rows = self.tokenizer.encode([text.format_text() for text in texts])
        return [[*self._template.infix_ids, *row, *self._template.suffix_ids] for row in rows]
