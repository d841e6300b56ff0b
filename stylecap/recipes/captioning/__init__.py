"""The recipe of `train dln`: a styled captioner from captioned images and text in each style."""

from stylecap.recipes.captioning.recipe import prepare, train

__all__ = ["prepare", "train"]
