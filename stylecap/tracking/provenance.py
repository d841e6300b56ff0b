"""The MLflow tags that identify a run's code and input data."""

from importlib.metadata import version
from pathlib import Path

import xxhash

from stylecap.config import RunSettings
from stylecap.io.files import list_files
from stylecap.io.hashing import compute_digest

MAX_HASHED_DIRECTORY_BYTES = 2**26
"""A larger directory is fingerprinted by its files' names and sizes, not by their content."""
READ_BLOCK_BYTES = 2**24


def get_provenance_tags(settings: RunSettings) -> dict[str, str]:
    """Return the package's version and source digest, and a fingerprint of each input."""
    source_paths = list_files(Path(__file__).parents[1], {".py", ".yaml"})
    source_digest = compute_digest(*(path.read_bytes() for path in source_paths))[:12]
    tags = {"stylecap.version": version("stylecap"), "stylecap.code": source_digest}
    for key, paths in settings.get_input_paths_by_key().items():
        tags[f"data.{key}"] = " ".join(
            _compute_fingerprint(path) for path in paths if path.exists()
        )
    return tags


def _compute_fingerprint(path: Path) -> str:
    file_paths = list_files(path, None) if path.is_dir() else [path]
    names_and_sizes = [(file_path.name, file_path.stat().st_size) for file_path in file_paths]
    total_bytes = sum(size for _, size in names_and_sizes)
    if len(file_paths) > 1 and total_bytes > MAX_HASHED_DIRECTORY_BYTES:
        return compute_digest(names_and_sizes)[:16]
    hasher = xxhash.xxh3_64()
    for file_path in file_paths:
        with file_path.open("rb") as file:
            while block := file.read(READ_BLOCK_BYTES):
                hasher.update(block)
    return hasher.hexdigest()
