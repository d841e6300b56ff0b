"""Read captions from a `.caption` or `.txt` file beside each image."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from stylecap.data.images import IMAGE_SUFFIXES
from stylecap.data.readers.captions.record import CaptionRecord
from stylecap.data.readers.encoding_detection import (
    detect_encoding,
    is_mostly_utf8,
    is_wide_unicode,
)
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.text import BLOCK_BYTES, decode_blocks, normalize_text, read_blocks

# In order of precedence: where kohya's tools write both, `.txt` holds tags.
SIDECAR_SUFFIXES = ".caption", ".caption.gz", ".txt", ".txt.gz"
_CJK_CHARACTER = re.compile(r"[\u3000-\u9fff\uac00-\ud7a3]")


def find_sidecars(files: Sequence[Path], skipped: SkipCounts) -> dict[Path, Path]:
    """Map each image in `files` to its sidecar, counting unpaired files in `skipped`."""
    candidates = {
        (str(path)[: -len(suffix)], suffix): path
        for path in files
        for suffix in SIDECAR_SUFFIXES
        if path.name.lower().endswith(suffix)
    }
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    sidecars = {}
    for image in images:
        stems = str(image).removesuffix(image.suffix), str(image)
        keys = ((stem, suffix) for suffix in SIDECAR_SUFFIXES for stem in stems)
        if key := next((key for key in keys if key in candidates), None):
            sidecars[image] = candidates[key]
    skipped += {
        "image without a caption": len(images) - len(sidecars),
        "unused text file": len(candidates) - len(set(sidecars.values())),
        "unsupported file type": len(files) - len(images) - len(candidates),
    }
    return sidecars


def read_sidecars(
    directory: Path, sidecars: dict[Path, Path], encoding: str | None
) -> Iterator[CaptionRecord]:
    """Yield a caption per line of each of `sidecars`, naming images relative to `directory`.

    One caption is too short to identify an encoding, so with `encoding=None` the files that are
    not Unicode are detected together.
    """
    contents = {path: b"".join(read_blocks(path, is_limited=True)) for path in sidecars.values()}
    legacy_paths = dict.fromkeys(path for path in contents if _is_legacy(contents[path]))
    shared_encoding = encoding
    if legacy_paths and not encoding:
        sample = b"\n".join(contents[path] for path in legacy_paths)[:BLOCK_BYTES]
        shared_encoding = detect_encoding(sample, directory)
    for image, path in sidecars.items():
        content = contents[path]
        is_shared = encoding or path in legacy_paths or _is_false_utf8(content, shared_encoding)
        text = "".join(decode_blocks([content], path, shared_encoding if is_shared else None))
        name = unicodedata.normalize("NFC", image.relative_to(directory).as_posix())
        lines = [line for line in normalize_text(text).split("\n") if line.strip()]
        yield from (CaptionRecord(name, line) for line in lines or [""])


def _is_legacy(content: bytes) -> bool:
    return not (content.isascii() or is_wide_unicode(content) or is_mostly_utf8(content))


def _is_false_utf8(content: bytes, shared_encoding: str | None) -> bool:
    """Return whether `content` is non-Latin text in `shared_encoding` that resembles UTF-8.

    For example, 一只小猫 in GB18030 is valid UTF-8 for `һֻСè`.
    """
    if shared_encoding is None or not is_mostly_utf8(content):
        return False
    text = content.decode("utf-8", "replace")
    if 2 * len(text.encode("ascii", "ignore")) > len(text):
        return False
    is_multibyte = len(content.decode(shared_encoding, "replace")) < len(content)
    return "\ufffd" in text or (is_multibyte and not _CJK_CHARACTER.search(text))
