"""Teach an image captioner a new style or a new language from text alone."""

from stylecap.api import add_style, evaluate, load, remove_style, train
from stylecap.errors import UserError

__all__ = ["UserError", "add_style", "evaluate", "load", "remove_style", "train"]
