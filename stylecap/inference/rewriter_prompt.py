"""The style model's prompt and style weights, which training and inference build alike."""

from collections.abc import Iterable, Sequence

import numpy as np

from stylecap.artifacts.specs import StyleModelSpec
from stylecap.text.tokenizer import Tokenizer

SATURATION_STRENGTH = 2
GAIN_SCALE_BY_STRENGTH = {0: 0.0, 1: 1.0, SATURATION_STRENGTH: 1.6}
"""The multiple of a style's gains at the strengths for which the rewriter has examples."""

# For a language model without a rewriter. Each is a plain caption and its rewrite.
_DEMONSTRATIONS = (
    ("A cat sleeping on a windowsill.", "All afternoon the cat slept on the warm windowsill."),
    ("A bus parked on a city street.", "Here at the side of the street, the bus is waiting."),
    ("A bowl of soup on a table.", "What could be better than the bowl of soup on this table?"),
)


def scale_gains(strengths: Sequence[float]) -> list[float]:
    """Return the multiple of each style's gains. The sum of `strengths` saturates."""
    total_strength = sum(strengths)
    scale = np.interp(total_strength, [*GAIN_SCALE_BY_STRENGTH], [*GAIN_SCALE_BY_STRENGTH.values()])
    return [strength and float(scale * strength / total_strength) for strength in strengths]


def join_descriptions(descriptions: Iterable[str]) -> str:
    """Return the description of a blend of styles, which have `descriptions` or empty strings."""
    return " + ".join(filter(None, descriptions))


class RewriterPrompt:
    """Tokenizes prompts for the style model `spec`. Stored rewriters depend on the exact wording.

    A prompt is a prefix and a plain caption. The start token of `tokenizer` follows it.
    """

    def __init__(self, spec: StyleModelSpec, tokenizer: Tokenizer) -> None:
        self._spec, self._tokenizer = spec, tokenizer

    def encode_prefix(self, description: str) -> list[int]:
        """Return the tokens that all captions share in a style with `description`, if any."""
        tokenizer, token_ids = self._tokenizer, [self._spec.prompt_token_id]
        if not self._spec.lora_rank and tokenizer.language == "en":
            for plain, rewrite in _DEMONSTRATIONS:
                token_ids += [*self.encode_caption(plain), tokenizer.start_id]
                token_ids += [*tokenizer.encode([rewrite])[0], tokenizer.end_id]
        return token_ids + tokenizer.encode([description and f"Style: {description}\n"])[0]

    def encode_caption(self, plain: str) -> list[int]:
        """Return the tokens between the prefix and the start token, for the caption `plain`."""
        text = plain if self._spec.lora_rank else f"Caption: {plain}\nRewritten"
        return self._tokenizer.encode([text])[0]
