"""Model and checkpoint directories on S3.

S3 has no atomic rename, so a directory is complete only if it has its commit marker, a file that is
written last. That is why files are copied one by one: `pyarrow.fs.copy_files` has no defined order.
"""

import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow import NativeFile, fs

from stylecap.errors import ArtifactError, OutputError, UserError
from stylecap.io.atomic import write_atomically
from stylecap.io.cache import get_or_download
from stylecap.io.hashing import compute_digest
from stylecap.io.model_directory import check_model_files
from stylecap.io.paths import MANIFEST_FILE

COPY_BUFFER_BYTES = 2**24
MAX_ERROR_CHARACTERS = 300
BACKUP_PREFIX = ".earlier/"
"""The subdirectory that holds the previous model during a replacement."""
PENDING_MANIFEST = ".pending.json"
"""A copy of the manifest that is uploaded first. It identifies an interrupted upload's files."""
CHECKPOINT_FILES = re.compile(r"checkpoint-\d+/.+|best-\d+\.safetensors")


class S3Directory:
    """The objects under `uri`, which are complete if the one named `commit_marker` exists.

    `uri` is `s3://bucket/prefix`, or a `Path` of it, which has only one slash after the scheme.
    File names are relative to it. A failed read raises `ArtifactError`, and a failed write
    `OutputError`.
    """

    def __init__(self, uri: str | Path, commit_marker: str = MANIFEST_FILE) -> None:
        self._root = str(uri).removeprefix("s3:").strip("/")
        self._commit_marker = commit_marker
        self.uri = f"s3://{self._root}"
        with self._convert_errors(ArtifactError):
            endpoint = os.environ.get("AWS_ENDPOINT_URL")
            region = None if endpoint else fs.resolve_s3_region(self._root.partition("/")[0])
            self._file_system = fs.S3FileSystem(endpoint_override=endpoint, region=region)

    def list_file_signatures(self) -> dict[str, tuple[int, int]]:
        """Return the size and the modification time of each file, by name."""
        selector = fs.FileSelector(self._root, allow_not_found=True, recursive=True)
        with self._convert_errors(ArtifactError):
            entries = self._file_system.get_file_info(selector)
        return {
            entry.path.removeprefix(f"{self._root}/"): (entry.size, entry.mtime_ns)
            for entry in entries
            if entry.is_file
        }

    def read_commit_marker(self) -> bytes | None:
        """Return the content of the commit marker, or None if the directory is incomplete."""
        is_complete = self._commit_marker in self.list_file_signatures()
        return self._read_file(self._commit_marker) if is_complete else None

    def check_replaceable(self) -> set[str]:
        """Return the names of all files. Raise `OutputError` unless all belong to a model."""
        names = set(self.list_file_signatures())
        stored_names = {
            name.removeprefix(BACKUP_PREFIX): name for name in names - {PENDING_MANIFEST}
        }
        manifest_names = names & {MANIFEST_FILE, BACKUP_PREFIX + MANIFEST_FILE, PENDING_MANIFEST}
        manifests = [self._read_file(name) for name in manifest_names]
        check_model_files(
            self.uri, stored_names, manifests, lambda name: self._read_file(stored_names[name])
        )
        return names

    def check_writable(self) -> None:
        """Raise `OutputError` unless a file can be created and deleted."""
        probe_name = f".{uuid.uuid4().hex}"
        with self._convert_errors(OutputError):
            self._open_for_writing(probe_name).close()
            self._delete_file(probe_name)

    def upload_files(self, directory: Path, names: Collection[str], marker_content: bytes) -> None:
        """Upload the files `names` of `directory`, and then `marker_content` as the commit marker.

        Checkpoint files that are not in `names` are deleted afterwards.
        """
        with self._convert_errors(OutputError):
            for name in names:
                with (directory / name).open("rb") as file, self._open_for_writing(name) as stream:
                    shutil.copyfileobj(file, stream, COPY_BUFFER_BYTES)
            with self._open_for_writing(self._commit_marker) as stream:
                stream.write(marker_content)
            for name in self.list_file_signatures().keys() - names:
                if CHECKPOINT_FILES.fullmatch(name):
                    self._delete_file(name)

    def replace_contents(self, directory: Path) -> None:
        """Replace the stored model by the local one in `directory`.

        A complete copy of the previous model stays under `BACKUP_PREFIX` until the new one is
        committed.
        """
        previous_names = self.check_replaceable()
        marker_content = (directory / self._commit_marker).read_bytes()
        model_names = [name for name in previous_names if not name.startswith(".")]
        with self._convert_errors(OutputError):
            with self._open_for_writing(PENDING_MANIFEST) as stream:
                stream.write(marker_content)
            if self._commit_marker in model_names:
                for name in _sort_marker_last(model_names, self._commit_marker):
                    backup_name = BACKUP_PREFIX + name
                    self._file_system.copy_file(self._get_path(name), self._get_path(backup_name))
                    previous_names.add(backup_name)
                self._delete_file(self._commit_marker)
        files = (path for path in directory.rglob("*") if path.is_file())
        names = {path.relative_to(directory).as_posix() for path in files}
        self.upload_files(directory, names - {self._commit_marker}, marker_content)
        stale_names = previous_names - names - {PENDING_MANIFEST}
        with self._convert_errors(OutputError):
            # The manifests are deleted last, since they identify the other files.
            for name in _sort_marker_last(stale_names, BACKUP_PREFIX + MANIFEST_FILE):
                self._delete_file(name)
            self._delete_file(PENDING_MANIFEST)

    def download_files(self, directory: Path) -> None:
        """Download the files into `directory`, the commit marker last.

        Hidden files are skipped, and so are names that could resolve outside `directory`.
        """
        for name in _sort_marker_last(self.list_file_signatures(), self._commit_marker):
            if any(not part or part.startswith(".") or "\\" in part for part in name.split("/")):
                continue
            with (
                self._convert_errors(ArtifactError),
                write_atomically(directory / name) as temporary_path,
                self._open_for_reading(name) as stream,
                temporary_path.open("wb") as file,
            ):
                shutil.copyfileobj(stream, file, COPY_BUFFER_BYTES)

    def _get_path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _open_for_reading(self, name: str) -> NativeFile:
        return self._file_system.open_input_stream(self._get_path(name), compression=None)

    def _open_for_writing(self, name: str) -> NativeFile:
        return self._file_system.open_output_stream(self._get_path(name), compression=None)

    def _read_file(self, name: str) -> bytes:
        with self._convert_errors(ArtifactError), self._open_for_reading(name) as stream:
            return stream.read()

    def _delete_file(self, name: str) -> None:
        self._file_system.delete_file(self._get_path(name))

    @contextmanager
    def _convert_errors(self, error_type: type[UserError]) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise error_type(
                f"cannot access {self.uri}; check the bucket, the credentials and "
                f"AWS_ENDPOINT_URL\n{str(error)[:MAX_ERROR_CHARACTERS]}"
            ) from error


def download_s3_model(uri: str) -> tuple[Path, str]:
    """Download the model at `uri`. Return its local directory, and `uri` with a `#version`."""
    uri = uri.partition("#")[0]
    # After an interrupted replacement, only the backup of the previous model is complete.
    for remote in map(S3Directory, [uri, f"{uri.rstrip('/')}/{BACKUP_PREFIX}"]):
        if MANIFEST_FILE in (signatures := remote.list_file_signatures()):
            version = compute_digest(remote.uri, signatures)
            return get_or_download(version, remote.download_files), f"{uri}#{version[:12]}"
    raise ArtifactError(f"{uri} is not a model: it has no {MANIFEST_FILE}")


def _sort_marker_last(names: Collection[str], marker_name: str) -> list[str]:
    return sorted(names, key=lambda name: name == marker_name)
