"""The record that every caption reader yields."""

import re
from typing import NamedTuple

from stylecap.data.images import IMAGE_SUFFIXES

IMAGE_SUFFIX = re.compile(
    rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b(?![/.]\D)", re.IGNORECASE
)
"""Finds the end of an image's file name in a string."""


class CaptionRecord(NamedTuple):
    """One caption of one image."""

    name: str
    caption: str
    id: int | str | None = None
    split: str = ""
