"""A style adapter, and the safetensors file that stores it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from stylecap.artifacts.migrations import (
    list_format_1_phrases,
    migrate_parameter_names,
    migrate_style_header,
)
from stylecap.config import Config
from stylecap.io.hashing import compute_digest

_METADATA_KEY = "stylecap"
_BLANK_CHECKSUM = "0" * 32


@dataclass(frozen=True)
class StyleAdapter:
    """The parameters of one style. None of them is text of its corpus."""

    name: str
    offsets: dict[str, Tensor]
    """This style's row of each `DomainNorm.offsets`, by parameter name."""
    verse: bool
    """Whether the style's captions have line breaks."""
    strength: float = 1.0
    """The default strength: the weight that the style's bare name stands for."""
    description: str = ""
    """The user's own description, which the style model's prompt includes."""
    lacks_phrases: bool = False
    """Whether `offsets` were trained to work with the corpus phrases that format 1 stored."""


class _StyleHeader(Config):
    checksum: str | None = None
    """The digest of the whole file with this value blank. Format 1 has none."""
    base: str
    """The digest of the weights file that `offsets` apply to."""
    verse: bool
    strength: float
    description: str = ""
    lacks_phrases: bool = False


def serialize_style(style: StyleAdapter, base_digest: str) -> bytes:
    """Return the file content of `style`, bound to the weights whose digest is `base_digest`."""
    names = _StyleHeader.model_fields.keys() - {"base", "checksum"}
    fields = {name: getattr(style, name) for name in names}
    header = _StyleHeader(checksum=_BLANK_CHECKSUM, base=base_digest, **fields)
    content = save(style.offsets, {_METADATA_KEY: header.model_dump_json()})
    return content.replace(_BLANK_CHECKSUM.encode(), compute_digest(content).encode(), 1)


def read_style(path: Path) -> tuple[StyleAdapter, str]:
    """Return the style in `path` and its base digest. Raises `ValueError` if it is corrupt."""
    header = dict(_StyleHeader.model_validate(migrate_style_header(_read_header(path))))
    if checksum := header.pop("checksum"):
        content = path.read_bytes().replace(checksum.encode(), _BLANK_CHECKSUM.encode(), 1)
        if compute_digest(content) != checksum:
            raise ValueError("checksum mismatch")
    base_digest = header.pop("base")
    offsets = load_file(path) if checksum else migrate_parameter_names(load_file(path))
    return StyleAdapter(path.stem, offsets, **header), base_digest


def read_stored_phrases(path: Path) -> list[str]:
    """Return the corpus phrases in the style file `path`. Only format 1 has any."""
    return list_format_1_phrases(_read_header(path))


def _read_header(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if not isinstance(header := json.loads(metadata.get(_METADATA_KEY, "null")), dict):
        raise ValueError("it has no stylecap header")
    return header
