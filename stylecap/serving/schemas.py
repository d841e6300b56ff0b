"""The bodies of HTTP requests and responses, and the limits on their fields."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

MAX_STYLES = 64
MAX_REQUEST_KEYWORDS = 100  # each new list is embedded while other requests wait
MAX_LINES = 1000
MAX_CHARACTERS = 100_000

ShortString = Annotated[str, StringConstraints(max_length=500)]
Line = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class InferenceResponse(BaseModel):
    """The name and version of the model that produced a response."""

    model: str
    version: str


class StyledCaption(BaseModel):
    """A caption, the style spec that it was requested in, and any requested `candidates`."""

    style: str
    caption: str
    confidence: float
    candidates: list[str] = []
    warnings: list[str] = []
    """Why the caption is not in the requested style or strength."""


class CaptionResponse(InferenceResponse):
    """An image's captions, its content words (`concepts`), and the model's `warnings`."""

    captions: list[StyledCaption]
    concepts: list[str]
    warnings: list[str] = []


class RestyleRequest(BaseModel, extra="forbid"):
    """The plain `captions` to rewrite in `style`. The default `model` is the first captioner."""

    captions: Annotated[list[ShortString], Field(max_length=MAX_STYLES)]
    style: ShortString
    model: ShortString | None = None
    candidates: int | None = None
    max_words: int | None = None
    seed: int | None = None


class RestyleResponse(InferenceResponse):
    """One styled caption for each caption of the request."""

    captions: list[StyledCaption]


class TranslationRequest(BaseModel):
    """The `lines` to translate. The default `model` is the first translator."""

    lines: Annotated[list[Line], Field(max_length=MAX_LINES)]
    model: ShortString | None = None


class TranslationResponse(InferenceResponse):
    """One translation for each line of the request."""

    translations: list[str]


class ModelInfo(BaseModel):
    """A served model, whose `kind` is `captioner` or `translator`."""

    name: str
    version: str
    kind: str
    languages: list[str]
    styles: list[str] = []


class ModelListResponse(BaseModel):
    """All the served models."""

    models: list[ModelInfo]
