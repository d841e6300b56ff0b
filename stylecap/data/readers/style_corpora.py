"""Read a command's style corpora, and log what is skipped in each."""

from collections.abc import Sequence
from pathlib import Path

from stylecap.data.readers.mixed_encodings import get_file_options
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts, log_skip_counts
from stylecap.data.readers.style_text import StyleCorpus, get_style_names, read_style_corpus


def load_style_corpora(
    paths: Sequence[Path], language: str, options: ReadOptions | None = None
) -> list[StyleCorpus]:
    """Read a corpus in `language` from each of `paths`, logging its skip counts."""
    get_style_names(paths)  # rejects duplicate names before any file is read
    corpora = []
    for path in paths:
        file_options, skipped = get_file_options(path, options or ReadOptions()), SkipCounts()
        corpora.append(read_style_corpus(path, language, file_options, skipped))
        log_skip_counts(path, skipped)
    return corpora
