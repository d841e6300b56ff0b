"""The input files of a run."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from stylecap.config.base import Config, InputPath, InputPaths


class CaptionerDataConfig(Config):
    """The images, plain captions and style corpora that a captioner is trained on."""

    images: InputPaths = ()
    """Image directories: one for each entry of `captions`, or one for all."""
    captions: InputPaths = ()
    """Files or directories of plain captions."""
    styles: InputPaths = ()
    """A text file or a directory of text files for each style."""
    split: InputPath = None
    """The images to train on: the name of a split, or a file with one image name per line."""
    caption_columns: Annotated[str, Field(pattern=r"^[^,]+,.+$")] | None = None
    """The image column and the caption columns of a table, by name or number: `1,3`."""
    valid_images: InputPath = None
    """The directory of validation images, if it is not the first of `images`."""
    valid_captions: InputPath = None
    """Validation captions. Without them, 5% of the images are held out."""

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if len(self.images) not in {len(self.captions), min(1, len(self.captions))}:
            raise ValueError(
                "give one `images` directory for each `captions` file, or one for all; "
                f"got {len(self.images)} and {len(self.captions)}"
            )
        if self.valid_images and not self.valid_captions:
            raise ValueError("`valid_images` requires `valid_captions`")
        return self


class ParallelDataConfig(Config):
    """The files of a parallel corpus."""

    source: InputPath = None
    """Source sentences, one per line, or SGM."""
    target: InputPath = None
    """Their translations, in the same order."""
    pairs: InputPath = None
    """One table of sentence pairs, instead of `source` and `target`."""
    columns: Annotated[str, Field(pattern=r"^[^,]+,[^,]+$")] | None = None
    """The source and target columns of `pairs`, by name or by number from 1: `2,1`."""
    valid_source: InputPath = None
    """Validation sentences. Without them, some pairs are held out."""
    valid_target: InputPath = None
    """The translations of `valid_source`."""
    languages: Annotated[str, Field(pattern=r"^[a-z]{2,3}-[a-z]{2,3}$")] = "zh-en"
    """The ISO 639 codes of the source and target languages."""

    @property
    def language_pair(self) -> tuple[str, str]:
        """The source language and the target language."""
        source_language, target_language = self.languages.split("-")
        return source_language, target_language

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if bool(self.source) != bool(self.target) or (self.source and self.pairs):
            raise ValueError("give either `source` with `target`, or `pairs`")
        if bool(self.valid_source) != bool(self.valid_target):
            raise ValueError("give `valid_source` and `valid_target` together")
        return self
