"""Read style corpora from files and directories in any supported format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts, format_skip_counts
from stylecap.data.readers.style_text.documents.html import extract_html_text, is_html_page
from stylecap.data.readers.style_text.documents.markdown import extract_markdown_text
from stylecap.data.readers.style_text.documents.subtitles import extract_utterances, is_subtitles
from stylecap.data.readers.style_text.exports import is_export, read_posts
from stylecap.data.readers.style_text.exports.text_column import NoTextError
from stylecap.data.readers.style_text.mojibake import repair_mojibake
from stylecap.data.readers.style_text.segmentation import split_document, split_post
from stylecap.data.readers.text import get_format_suffix, read_text
from stylecap.errors import DataError
from stylecap.io.files import list_files
from stylecap.io.hashing import compute_digest

# A file that is given by name is read as plain text, unless it has one of these suffixes.
_UNSUPPORTED_SUFFIXES = {
    ".ass", ".ssa", ".sbv", ".sub", ".ttml", ".xml", ".rtf", ".pdf", ".doc", ".docx", ".odt",
    ".epub", ".xls", ".xlsx", ".zip", ".tar", ".bz2", ".xz", ".yaml", ".yml",
}  # fmt: skip
# Plain text that starts with one of these would be read with its markup or timestamps.
_UNSUPPORTED_SIGNATURES = {
    "PDF": r"%PDF-",
    "RTF": r"\{\\rtf",
    "SubStation Alpha subtitles": r"\[Script Info\]",
    "SubViewer subtitles": r"[\d:.]{7,},[\d:.]{7,}\n",
    "a chat log": r"\[?\d+[/.-]\d+[/.-]\d+,? \d+:\d\d[^\n\]]{0,9}(?:\]| -) ",
}
STYLE_NAME = regex.compile(r"\w[\w.-]{0,63}")
RESERVED_STYLE_NAMES = {"plain", "all"}


@dataclass(frozen=True)
class StyleCorpus:
    """The text of one style."""

    name: str
    sentences: list[str]
    """Distinct sentences, in the order of the text. Verse keeps its line breaks."""

    def split_held_out(self) -> tuple[list[str], list[str]]:
        """Return the training sentences and the held-out 10%, which a stable hash selects."""
        training: list[str] = []
        held_out: list[str] = []
        for sentence in self.sentences:
            (training if int(compute_digest(sentence), 16) % 10 else held_out).append(sentence)
        return training, held_out


def get_style_names(paths: Sequence[Path]) -> list[str]:
    """Return a style name for each of `paths`: the directory's name, or the file's stem."""
    paths_by_name: dict[str, Path] = {}
    names = []
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist. A style needs a text file or a directory.")
        uncompressed_path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
        stem = path.resolve().name if path.is_dir() else uncompressed_path.stem
        name = regex.sub(r"[^\w.-]+", "_", stem)
        if name.lower() in RESERVED_STYLE_NAMES or not STYLE_NAME.fullmatch(name):
            raise DataError(f"{path}: a style cannot be named {name!r}. Rename it.")
        if other_path := paths_by_name.get(name.lower()):
            raise DataError(
                f"{other_path} and {path} would both be the style {name!r}. Rename one."
            )
        paths_by_name[name.lower()] = path
        names.append(name)
    return names


def read_style_corpus(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> StyleCorpus:
    """Read the distinct sentences in `language` of `path`, counting the rest in `skipped`."""
    (name,) = get_style_names([path])
    sentences = read_style_sentences(path, language, options, skipped)
    if not sentences:
        raise DataError(
            f"{path} holds no sentences in {', '.join(sorted(READERS_BY_SUFFIX))} files. "
            f"Skipped: {format_skip_counts(skipped) or 'nothing'}."
        )
    distinct_sentences = list(dict.fromkeys(sentences))
    skipped += {"duplicate sentence": len(sentences) - len(distinct_sentences)}
    return StyleCorpus(name, distinct_sentences)


def read_style_sentences(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> list[str]:
    """Return the sentences in `language` of the file or directory `path`, including duplicates.

    Each sentence, block, record or file that is skipped is counted in `skipped`, by reason.
    """
    if not path.is_dir():
        return list(_read_file(path, language, options, skipped))
    sentences: list[str] = []
    for file in list_files(path, None, skipped):
        if get_format_suffix(file) not in READERS_BY_SUFFIX:
            skipped["unsupported file type"] += 1
            continue
        try:
            file_sentences = list(_read_file(file, language, options, skipped))
        except NoTextError:
            file_sentences = []
        if not file_sentences:
            skipped["file without style text"] += 1
        sentences += file_sentences
    return sentences


def _read_file(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    suffix = get_format_suffix(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise DataError(
            f"{path}: {suffix} is not a supported format for style text. "
            f"Convert it to one of {', '.join(sorted(READERS_BY_SUFFIX))}."
        )
    return READERS_BY_SUFFIX.get(suffix, _read_plain_text)(path, language, options, skipped)


def _read_plain_text(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    """Read `path` as a document, unless its content is HTML, subtitles or an export."""
    text = _read_document(path, options)
    for format_name, signature in _UNSUPPORTED_SIGNATURES.items():
        if regex.match(rf"\s*{signature}", text):
            raise DataError(
                f"{path} is {format_name}, which is not a supported format for style text. "
                "Extract its text, one paragraph per line."
            )
    if is_html_page(text):
        return _read_html(path, language, options, skipped)
    if is_subtitles(text):
        return _read_subtitles(path, language, options, skipped)
    if is_export(text, options):
        return _read_export(path, language, options, skipped)
    return split_document(text, language, skipped)


def _read_markdown(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    text = extract_markdown_text(_read_document(path, options), skipped)
    return split_document(text, language, skipped)


def _read_html(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    text = extract_html_text(_read_document(path, options), skipped, keep_newlines=False)
    return split_document(text, language, skipped)


def _read_subtitles(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    utterances = extract_utterances(_read_document(path, options), skipped)
    return _split_posts(utterances, language, skipped)


def _read_export(
    path: Path, language: str, options: ReadOptions, skipped: SkipCounts
) -> Iterator[str]:
    return _split_posts(read_posts(path, options, skipped), language, skipped)


def _read_document(path: Path, options: ReadOptions) -> str:
    return repair_mojibake(read_text(path, options.encoding))


def _split_posts(posts: Iterable[str], language: str, skipped: SkipCounts) -> Iterator[str]:
    return (sentence for post in posts for sentence in split_post(post, language, skipped))


READERS_BY_SUFFIX: dict[str, Callable[[Path, str, ReadOptions, SkipCounts], Iterator[str]]] = {
    **dict.fromkeys((".txt", ".text"), _read_plain_text),
    **dict.fromkeys((".md", ".markdown"), _read_markdown),
    **dict.fromkeys((".html", ".htm"), _read_html),
    **dict.fromkeys((".srt", ".vtt"), _read_subtitles),
    **dict.fromkeys((".csv", ".tsv", ".parquet"), _read_export),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".js"), _read_export),
}
"""The function that yields the sentences of a file. A directory's other files are skipped."""
