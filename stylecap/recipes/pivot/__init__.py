"""The recipe of `train pivot`: a captioner in a language in which no image is captioned."""

from stylecap.recipes.pivot.recipe import prepare, train

__all__ = ["prepare", "train"]
