"""The reader options of a training run."""

from pathlib import Path

from stylecap.config import RunSettings
from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions


def get_read_options(settings: RunSettings, path: Path, columns: str | None = None) -> ReadOptions:
    """Return the options with which a run with `settings` reads `columns` of the input `path`."""
    return get_file_options(path, ReadOptions(settings.encoding, settings.text_column, columns))
