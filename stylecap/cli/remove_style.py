"""`stylecap remove-style`."""

from pathlib import Path

import stylecap


def remove_style(model: Path, name: str, /) -> None:
    """Delete a style from a captioner. Its other styles do not change.

    Args:
        model: A local model directory.
        name: The name of the style, as `stylecap styles` lists it.
    """
    stylecap.remove_style(model, name)
