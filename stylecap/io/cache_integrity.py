"""Verifying the entries of the `arrays/`, `pairs/` and `sentences/` caches before their reuse."""

import json
import re
import zipfile
from pathlib import Path
from tokenize import TokenError

import numpy as np

from stylecap.io.atomic import write_text_atomically
from stylecap.io.hashing import compute_digest, compute_file_digest

CHECKSUM_SUFFIX = ".checksum"
NPY_ERRORS = OSError, ValueError, EOFError, SyntaxError, TypeError, TokenError
"""What NumPy raises for a corrupt file."""

_CONTENT_ADDRESSED_PATTERN = re.compile(r"(arrays|pairs)/[0-9a-f]{32}\.(npy|safetensors|txt)")
_REFERENCE_PATTERN = re.compile(r'[/\\](arrays|pairs)[/\\]+([0-9a-f]{32}\.(?:npy|txt))"')


def write_checksum(path: Path) -> None:
    """Store the checksum of the file `path` beside it, unless its name is its checksum."""
    if not _is_content_addressed(path):
        write_text_atomically(_get_checksum_path(path), compute_file_digest(path))


def verify_entry(path: Path) -> bool:
    """Return whether the cache file `path` is intact, with all the entries that it refers to.

    An entry that has no checksum yet gets one, if it is well formed.
    """
    try:
        if _is_content_addressed(path):
            return _compute_content_digest(path) == path.stem
        if (checksum_path := _get_checksum_path(path)).exists():
            if checksum_path.read_text() != compute_file_digest(path):
                return False
        elif _is_well_formed(path):
            write_checksum(path)
        else:
            return False
        references = (
            _REFERENCE_PATTERN.findall(path.read_text("utf-8")) if path.suffix == ".json" else []
        )
    except (*NPY_ERRORS, zipfile.BadZipFile):
        return False
    return all(verify_entry(path.parents[1] / cache_name / name) for cache_name, name in references)


def has_plausible_vectors(vectors: np.ndarray) -> bool:
    """Return whether an encoder's `vectors` are all finite, and none is all zeros."""
    return bool(np.isfinite(vectors).all() and vectors.any(axis=-1).all())


def _is_content_addressed(path: Path) -> bool:
    return bool(_CONTENT_ADDRESSED_PATTERN.fullmatch(f"{path.parent.name}/{path.name}"))


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(path.name + CHECKSUM_SUFFIX)


def _compute_content_digest(path: Path) -> str:
    if path.suffix != ".npy":
        return compute_file_digest(path)
    array = np.load(path)
    return compute_digest(array.shape, array.dtype.str, array.tobytes())


def _is_well_formed(path: Path) -> bool:
    match path.suffix:
        case ".npy":
            return has_plausible_vectors(np.load(path))
        case ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        case ".json":
            return json.loads(path.read_bytes()) is not None
        case _:
            return path.stem.endswith(compute_digest(path.read_bytes().decode().split("\n")))
