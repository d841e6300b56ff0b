"""References to pretrained models: a pinned revision on the Hugging Face Hub, or a directory."""

import json
import logging
from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, override

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import DryRunError, HfHubHTTPError, LocalEntryNotFoundError
from pydantic import Field

from stylecap.config import Config
from stylecap.config.base import HubName
from stylecap.errors import ArtifactError
from stylecap.io.hashing import compute_digest, compute_file_digest, get_file_signatures

log = logging.getLogger(__name__)

_WEIGHTS_PATTERN = "model*.safetensors*"
_FILE_PATTERNS = [
    *("config.json", "*_config.json", "tokenizer*.json", "chat_template.*"),
    _WEIGHTS_PATTERN,
]

# Behind a mirror, users set this timeout to years, which overflows a socket's timer.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


class _ModelFiles(Config):
    name: str

    @abstractmethod
    def get_directory(self) -> Path:
        """Return the local directory of the model's files."""

    def read_json(self, file_name: str) -> dict[str, Any]:
        """Return the content of the model's JSON file `file_name`."""
        path = self.get_directory() / file_name
        if not path.exists():
            raise ArtifactError(
                f"{self.name} has no {file_name}, which this type of network requires."
            )
        return json.loads(path.read_bytes())


class HubModel(_ModelFiles):
    """A reference to the files of the model `name` at the commit `revision`."""

    name: HubName
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Return the cached revision of the model `name`, or download its latest one."""
        return cls(name=name, revision=_download_snapshot(name, None).name)

    @override
    def get_directory(self) -> Path:
        """Return the local directory of the model's files, downloading them if necessary."""
        return _download_snapshot(self.name, self.revision)


class LocalModel(_ModelFiles):
    """A reference to the directory whose absolute path is `name`."""

    checksum: str
    """The digest of its weights, for which the trained norms are valid."""

    @override
    def get_directory(self) -> Path:
        """Return the directory, after verifying that its weights are unchanged."""
        if _compute_weights_checksum(directory := Path(self.name)) != self.checksum:
            raise ArtifactError(
                f"the weights in {directory} differ from those that the model was trained with. "
                "Restore them, or train the model again."
            )
        return directory


PretrainedModel = HubModel | LocalModel


def resolve_pretrained_model(name: str) -> PretrainedModel:
    """Return a reference to `name`, which is an absolute path or else a name on the Hub."""
    if Path(name).is_absolute():
        return LocalModel(name=name, checksum=_compute_weights_checksum(Path(name)))
    return HubModel.from_name(name)


def _compute_weights_checksum(directory: Path) -> str:
    if not (paths := sorted(directory.glob(_WEIGHTS_PATTERN))):
        raise ArtifactError(
            f"{directory} is missing, or has no model.safetensors. "
            "It must hold the files of a pretrained model, as `save_pretrained` writes them."
        )
    return _hash_files_once(tuple(get_file_signatures(paths)))


@cache
def _hash_files_once(signatures: tuple[tuple[str, int, int], ...]) -> str:
    return compute_digest([compute_file_digest(Path(path)) for path, _, _ in signatures])


def _download_snapshot(name: str, revision: str | None) -> Path:
    """Use the cache first, so that a cached model needs no network request."""
    options: dict[str, Any] = {"revision": revision, "allow_patterns": _FILE_PATTERNS}
    for is_offline in (True, False):
        try:
            if not is_offline:
                files = huggingface_hub.snapshot_download(name, dry_run=True, **options)
                byte_count = sum(file.file_size for file in files if file.will_download)
                log.info("Downloading %s: %s MB.", name, f"{byte_count / 1e6:,.0f}")
            directory = Path(
                huggingface_hub.snapshot_download(name, local_files_only=is_offline, **options)
            )
        except (DryRunError, HfHubHTTPError, LocalEntryNotFoundError) as error:
            reason = str(error).splitlines()[0]
            continue
        if any(directory.glob("*.safetensors")):
            return directory
        reason = "It has no weights in safetensors format."
    raise ArtifactError(f"cannot download {name}. Check its name and the network.\n{reason}")
