"""Which files in the cache directories stylecap wrote. Only those are evicted."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stylecap.io.atomic import TEMPORARY_PREFIX
from stylecap.io.model_directory import MODEL_FILES
from stylecap.io.paths import MANIFEST_FILE

DIGEST_PATTERN = "[0-9a-f]{32}"
# For each cache, the paths of its files, relative to the cache's directory.
DIRECTORY_CACHES = {
    "features": rf"{DIGEST_PATTERN}/[0-9a-f]{{2}}/{DIGEST_PATTERN}\.npy",
    "stages": (
        rf"[^/]+-{DIGEST_PATTERN}/(state\.json|curves\.jsonl|stop|(error|complaint)\.txt|best-\d+\.safetensors"
        rf"|checkpoint-\d+/.+|translator-{DIGEST_PATTERN}\.resumed)"
    ),
    "sweeps": rf"{DIGEST_PATTERN}/{DIGEST_PATTERN}/(record\.json|model/({MODEL_FILES}))",
    "registry": rf"{DIGEST_PATTERN}/({MODEL_FILES})",
}
TEXT_CACHES = {
    "pairs": (
        rf"((text-)?{DIGEST_PATTERN}\.txt|{DIGEST_PATTERN}(-counted)?-\d+\.json)(\.checksum)?"
        rf"|test-{DIGEST_PATTERN}/(source|target)\.txt"
    ),
    "arrays": rf"{DIGEST_PATTERN}\.(npy|safetensors)|head-start-{DIGEST_PATTERN}\.npz(\.checksum)?",
    "sentences": rf"{DIGEST_PATTERN}\.npy(\.checksum)?",
}
"""These caches refer to one another's files, so they are evicted together, as one entry."""

_CHECKPOINT_PATTERN = rf"-{DIGEST_PATTERN}/checkpoint-\d+/"
_TEMPORARY_PREFIX_PATTERN = re.compile(rf"(?<![^/]){TEMPORARY_PREFIX}")


class CacheEntry(NamedTuple):
    """Files that are evicted together. Entries sort from the least recently used."""

    last_used: float
    size: int
    files: list[Path]

    @property
    def has_checkpoint(self) -> bool:
        """Whether this is an unfinished stage, which is never evicted."""
        return any(re.search(_CHECKPOINT_PATTERN, path.as_posix()) for path in self.files)


def list_cache_entries(home_directory: Path) -> Iterator[CacheEntry]:
    """Yield the entries under `home_directory`."""
    for cache_name, pattern in DIRECTORY_CACHES.items():
        for directory in (home_directory / cache_name).glob("*/"):
            if not directory.is_symlink():
                yield _build_entry(_list_matching_files(directory, directory.parent, pattern))
    text_files = []
    for cache_name, pattern in TEXT_CACHES.items():
        directory = home_directory / cache_name
        text_files += _list_matching_files(directory, directory, pattern)
    yield _build_entry(text_files)


def delete_cache_entry(entry: CacheEntry, home_directory: Path) -> None:
    """Delete the files of `entry`, and the directories of its cache that this leaves empty."""

    def get_deletion_order(path: Path) -> int:
        # Commit markers are deleted first, so that a partly deleted entry is never reused. A
        # trial's manifest is deleted last, so that its partly deleted model can be replaced.
        if path.name == MANIFEST_FILE and path.is_relative_to(home_directory / "sweeps"):
            return 2
        return 0 if path.name in (MANIFEST_FILE, "state.json", "record.json") else 1

    for path in sorted(entry.files, key=get_deletion_order):
        path.unlink(missing_ok=True)
    directories = {
        home_directory / parent
        for path in entry.files
        for parent in path.relative_to(home_directory).parents[:-2]
    }
    for directory in sorted(directories, reverse=True):
        with suppress(OSError):  # it holds a foreign file
            directory.rmdir()


def _list_matching_files(directory: Path, cache_directory: Path, pattern: str) -> list[Path]:
    files = []
    for parent, _, names in directory.walk():
        prefix = "".join(f"{part}/" for part in parent.relative_to(cache_directory).parts)
        files += [
            parent / name
            for name in names
            if re.fullmatch(pattern, _TEMPORARY_PREFIX_PATTERN.sub("", prefix + name))
        ]
    return files


def _build_entry(files: list[Path]) -> CacheEntry:
    statuses = [path.lstat() for path in files]
    last_used = max((max(status.st_atime, status.st_mtime) for status in statuses), default=0)
    return CacheEntry(last_used, sum(status.st_size for status in statuses), files)
