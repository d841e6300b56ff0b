"""The options of `stylecap evaluate` and `stylecap.evaluate`."""

from pathlib import Path
from typing import Self

from pydantic import field_validator, model_validator

from stylecap.config.base import Config


class EvaluationConfig(Config):
    """What to score, the references to score it against, and the files to write.

    There are three modes. `model`, `source` and `target` score a translator. `captions` and
    `results` score a results file. `captions` and `images` score a captioner.
    """

    captions: Path | None = None
    """The file of reference captions."""
    source: Path | None = None
    """For a translator, the file of sentences to translate."""
    target: Path | None = None
    """The reference translations of `source`. One WMT XML file can be both."""
    model: str | Path | None = None
    """The directory or URI of a translator or a captioner. The default is the starter model."""
    images: Path | None = None
    """The directory of images for `model` to caption, or for `report` to show."""
    results: Path | None = None
    """Captions to score instead of a model's: COCO or AI Challenger results, or JSON Lines."""
    styles: tuple[Path, ...] = ()
    """The style corpora, which transfer accuracy (T) and the copy rates require."""
    style: tuple[str, ...] = ()
    """The style specs in which `model` is scored. The default is all of its styles."""
    against: str | Path | None = None
    """A baseline model or results file, for paired score differences on the same images."""
    plain: Path | None = None
    """Plain captions for the negative class of T, if the references are themselves styled."""
    split: Path | None = None
    """The images to score: the name of a split, or a file that lists them."""
    caption_columns: str | None = None
    """The image column and the caption column of `captions`, by name or number, such as `1,3`."""
    encoding: str | None = None
    """The character encoding of the input files, such as `cp1250`. The default detects it."""
    text_column: str | None = None
    """The column that holds the text in a table, by name or number."""
    language: str | None = None
    """The ISO 639 code of the captions in `results`. The default detects it from `captions`."""
    java: bool = True
    """Compute METEOR and SPICE, which require Java and take most of the time."""
    per_photo: Path | None = None
    """The output file for the scores of each caption, as JSON Lines."""
    report: Path | None = None
    """The output file for an HTML report with the scores, trade-off curves and example images."""

    @property
    def is_translation(self) -> bool:
        """Whether a translator is scored, as opposed to captions."""
        return bool(self.source or self.target)

    def list_caption_inputs(self) -> list[str | Path]:
        """Return the files, directories and models that scoring captions reads."""
        files = self.captions, self.results, self.plain, self.against, self.split
        return [path for path in (*files, self.images, self.model, *self.styles) if path]

    @field_validator("styles", "style", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: object) -> object:
        if value is None:
            return ()
        return (value,) if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.is_translation:
            self._check_translation_options()
        else:
            self._check_caption_options()
        return self

    def _check_translation_options(self) -> None:
        for key in ("model", "source", "target"):
            if not getattr(self, key):
                raise ValueError(
                    f"scoring a translator requires `model`, `source` and `target`; add `{key}`"
                )
        for key in ("captions", "results", "against", "per_photo", "report"):
            if getattr(self, key):
                raise ValueError(
                    f"`{key}` applies to captions, but `source` and `target` select a translator; "
                    "remove one or the other"
                )

    def _check_caption_options(self) -> None:
        if not self.captions:
            raise ValueError(
                "`captions` is required; or, for a translator, `model`, `source` and `target`"
            )
        if self.model and self.results:
            raise ValueError("`model` and `results` are mutually exclusive; remove one")
        if not (self.results or self.images):
            raise ValueError("either `images`, for a model to caption, or `results` is required")
