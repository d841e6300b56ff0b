"""The recipe of `add-style`: new styles for a trained captioner."""

from stylecap.recipes.style.recipe import prepare, train
from stylecap.recipes.style.settings import build_settings

__all__ = ["build_settings", "prepare", "train"]
