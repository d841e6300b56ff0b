"""Which files of a model directory stylecap wrote. Only those may be replaced or deleted."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stylecap.errors import OutputError
from stylecap.io.atomic import TEMPORARY_PREFIX, write_atomically
from stylecap.io.paths import MANIFEST_FILE

MAX_LISTED_FILES = 10

_MANIFEST_KEYS = {"format", "kind", "preset", "search", "settings"}
_COMMON_FILES = (
    r"model\.json|weights\.safetensors|sweep/(trials\.csv|best\.yaml|(pareto|score-[^/]+)\.svg)"
)
_CAPTIONER_FILES = (
    rf"tokenizer\.json|photos\.txt|styles/({TEMPORARY_PREFIX}[^/]+\.safetensors)?"  # or empty
)
_TAGGER_FILES = r"concepts\.json|usage\.json"
_BASE_MODEL_FILES = r"nouns\.safetensors"
_TRANSLATOR_FILES = r"source\.json|target\.json"
_PIVOT_FILES = rf"(translator|autoencoder)/(model\.json|weights\.safetensors|{_TRANSLATOR_FILES})"
_STYLE_FILES = r"styles/[^/]+\.safetensors"
_PYFUNC_FILES = (
    r"(metadata/)?(MLmodel|conda\.yaml|python_env\.yaml|requirements\.txt)|registered_model_meta"
)
MODEL_FILES = (
    f"{_COMMON_FILES}|{_CAPTIONER_FILES}|{_BASE_MODEL_FILES}|{_TRANSLATOR_FILES}|{_PIVOT_FILES}|"
    f"{_TAGGER_FILES}|{_STYLE_FILES}|{_PYFUNC_FILES}"
)
"""A regular expression for the relative path of any file that a model of any kind may have."""


def check_replaceable(directory: Path) -> None:
    """Raise `OutputError` unless `directory` is absent, empty, or a model and nothing else."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise OutputError(f"`out` must be a directory, but {directory} is a file")

    def raise_error(error: OSError) -> None:
        raise error

    try:
        names = []
        for parent, subdirectories, files in directory.walk(on_error=raise_error):
            names += [(parent / name).relative_to(directory).as_posix() for name in files]
            if parent != directory and not (subdirectories or files):
                names.append(f"{parent.relative_to(directory).as_posix()}/")
        manifests = [(directory / MANIFEST_FILE).read_bytes()] if MANIFEST_FILE in names else []
        check_model_files(directory, names, manifests, lambda name: (directory / name).read_bytes())
    except OSError as error:
        raise OutputError(f"cannot read {error.filename}: {error.strerror}") from error


def check_model_files(
    location: Path | str,
    names: Collection[str],
    manifests: Sequence[bytes],
    read_file: Callable[[str], bytes],
) -> None:
    """Raise `OutputError` unless each of `names` is a file of a model that `manifests` describe.

    `names` are relative to `location`, which is for the message. `read_file` reads one of them.
    """
    if not names:
        return
    patterns = [pattern for manifest in manifests for pattern in _get_file_patterns(manifest)]
    if not patterns:
        raise OutputError(
            f"{location} is not empty and is not a stylecap model, so not even `overwrite` "
            "replaces it. Use another `out`."
        )
    if "MLmodel" in names and b"stylecap" in read_file("MLmodel"):
        patterns.append(_PYFUNC_FILES)

    def is_model_file(name: str) -> bool:
        if re.fullmatch("|".join(patterns), name):
            return True
        return bool(re.fullmatch(_STYLE_FILES, name)) and b'{"stylecap":' in read_file(name)

    if foreign_names := sorted(name for name in names if not is_model_file(name)):
        unlisted_count = len(foreign_names) - MAX_LISTED_FILES
        raise OutputError(
            f"{location} holds files that are not part of its model, and replacing it would "
            f"delete them: {', '.join(foreign_names[:MAX_LISTED_FILES])}"
            + (f" and {unlisted_count:,} more" if unlisted_count > 0 else "")
            + ".\nMove them out, or use another `out`. Finished training stages are reused."
        )


@contextmanager
def replace_model_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary path for a model, which then atomically replaces `directory`.

    `directory` is checked last, since files may have been added to it during training.
    """
    with write_atomically(directory.resolve()) as temporary_path:
        yield temporary_path
        check_replaceable(directory)


def _get_file_patterns(content: bytes) -> list[str]:
    """Return patterns for the files of the model with this `model.json`; none if it is foreign."""
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        return []
    if not (isinstance(manifest, dict) and manifest.keys() >= _MANIFEST_KEYS):
        return []
    if manifest["kind"] == "translator":
        return [_COMMON_FILES, _TRANSLATOR_FILES]
    if manifest["kind"] != "captioner":
        return []
    patterns = [_COMMON_FILES, _CAPTIONER_FILES]
    if manifest.get("tagger"):
        patterns.append(_TAGGER_FILES)
    if manifest.get("base"):
        patterns.append(_BASE_MODEL_FILES)
    if manifest.get("model_type") == "pivot_pipeline" or manifest.get("is_translated"):  # format 1
        patterns.append(_PIVOT_FILES)
    return patterns
