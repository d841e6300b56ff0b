"""The cache of frozen backbone features: one file per image, named by the image's digest."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stylecap.data.images import has_high_bit_depth
from stylecap.io.atomic import write_atomically
from stylecap.io.cache_integrity import NPY_ERRORS, has_plausible_vectors
from stylecap.io.hashing import compute_digest

logger = logging.getLogger(__name__)

# The checksum is a comment in the .npy header, so an entry stays one file that NumPy reads.
_MAGIC = np.lib.format.magic(1, 0)
_HEADER = re.compile(rb"(\{[^\n]*\}) # ([0-9a-f]{32}) *\n")
_HEADER_OFFSET = len(_MAGIC) + 2  # after the header's length


@dataclass(frozen=True)
class FeatureCache:
    """Features by image digest, in a `directory` specific to one backbone and preprocessing."""

    directory: Path

    def find_missing(self, image_paths: Mapping[str, Path]) -> list[str]:
        """Return the digests in `image_paths` whose entry is absent, corrupt or outdated.

        An entry that has no checksum yet gets one, if it is still valid.
        """
        layouts = {
            digest: self._verify_entry(digest, image_path)
            for digest, image_path in image_paths.items()
            if self._get_path(digest).exists()
        }
        layout_counts = Counter(filter(None, layouts.values()))
        expected = [layout for layout, _ in layout_counts.most_common(1)]
        invalid = {digest for digest, layout in layouts.items() if layout not in expected}
        if invalid:
            logger.warning(
                "Rebuilding %d corrupt or outdated feature cache entries in %s.",
                len(invalid),
                self.directory,
            )
        return [digest for digest in image_paths if digest not in layouts or digest in invalid]

    def store_features(self, digest: str, features: np.ndarray) -> None:
        """Write the entry of the image with `digest`: its `features`, and their checksum."""
        layout, values = _describe_layout(features), features.tobytes()
        header = b"%s # %s" % (layout, compute_digest(digest, layout, values).encode())
        header += b" " * (-(_HEADER_OFFSET + len(header) + 1) % np.lib.format.ARRAY_ALIGN) + b"\n"
        with write_atomically(self._get_path(digest)) as temporary_path:
            temporary_path.write_bytes(_MAGIC + len(header).to_bytes(2, "little") + header + values)

    def load(self, digests: Iterable[str]) -> np.ndarray:
        """Return the features of `digests`, as `(image_count, position_count, feature_size)`."""
        paths = [*map(self._get_path, digests)]
        # All entries share one layout, and parsing a header takes longer than reading the values.
        first_entry = np.load(paths[0])
        values = bytearray().join(path.read_bytes()[-first_entry.nbytes :] for path in paths)
        return np.frombuffer(values, first_entry.dtype).reshape(len(paths), *first_entry.shape)

    def _verify_entry(self, digest: str, image_path: Path) -> bytes | None:
        """Return the dtype and shape of the entry of `digest`, or None if it is invalid."""
        try:
            content = self._get_path(digest).read_bytes()
            if header := _HEADER.match(content, _HEADER_OFFSET):
                prefix = _MAGIC + len(header[0]).to_bytes(2, "little")
                checksum = compute_digest(digest, header[1], content[header.end() :]).encode()
                return header[1] if content.startswith(prefix) and checksum == header[2] else None
            features = np.load(stream := io.BytesIO(content))
            has_corrupt_checksum = b"#" in content[_HEADER_OFFSET : -features.nbytes]
            if has_corrupt_checksum or stream.read(1) or not has_plausible_vectors(features):
                return None
        except NPY_ERRORS:
            return None
        # Version 0.1.0, which wrote no checksums, decoded most such images as black.
        if has_high_bit_depth(image_path):
            return None
        self.store_features(digest, features)
        return _describe_layout(features)

    def _get_path(self, digest: str) -> Path:
        return self.directory / f"{digest[:2]}/{digest}.npy"


def _describe_layout(features: np.ndarray) -> bytes:
    layout = {"descr": features.dtype.str, "fortran_order": False, "shape": features.shape}
    return repr(layout).encode()
