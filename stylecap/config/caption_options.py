"""The options of one captioning call, which every interface accepts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from stylecap.config.base import Config
from stylecap.config.parsing import parse_settings

MAX_CANDIDATES = 10
MAX_KEYWORDS = 1000
MAX_RESTYLE_CHARACTERS = 500
BEAMS_PER_CANDIDATE = 2
SHORT_CAPTION_BEAM_SIZE = 8
"""The beam size of the search for a caption of at most `max_words`."""


def _collapse_whitespace(value: object) -> object:
    return " ".join(value.split()) if isinstance(value, str) else value


_OneLine = BeforeValidator(_collapse_whitespace)
Keyword = Annotated[str, StringConstraints(min_length=1, max_length=100), _OneLine]


class CaptionOptions(Config):
    """What to generate for each image, apart from its style."""

    candidates: Annotated[int, Field(ge=1, le=MAX_CANDIDATES)] = 1
    """The number of distinct captions to generate."""
    max_words: Annotated[int, Field(ge=2, le=200)] | None = None
    """The maximum number of words in a caption."""
    context: Annotated[str, StringConstraints(max_length=300), _OneLine] = ""
    """Text about the images that a caption may use, such as an album's title or a product name."""
    keywords: Annotated[tuple[Keyword, ...], Field(max_length=MAX_KEYWORDS)] = ()
    """Your own nouns. One is used only in the caption of an image that it matches."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The seed from which `fluent` samples styled captions. Another seed gives other captions."""


def parse_caption_options(**values: Any) -> CaptionOptions:
    """Return the options in `values`, where None is the default. Raises `ConfigError`."""
    given_values = {name: value for name, value in values.items() if value is not None}
    return parse_settings(CaptionOptions, given_values)
