"""Access to the files that the release (commit b95d8d4, format 1) wrote."""

import json
import tarfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
IMAGES = sorted(FIXTURES.glob("images/*.png"))


def extract_archive(name: str, directory: Path) -> Path:
    """Extract the fixture `name`, such as `models/small`, into `directory`, which is returned."""
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def read_json(name: str) -> dict[str, Any]:
    """Return the content of the fixture `name`.json."""
    return json.loads((FIXTURES / f"{name}.json").read_bytes())


def read_tensors(name: str, group: str) -> dict[str, Tensor]:
    """Return the tensors under the prefix `group/` in the fixture `name`.safetensors."""
    tensors, prefix = load_file(FIXTURES / f"{name}.safetensors"), f"{group}/"
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
