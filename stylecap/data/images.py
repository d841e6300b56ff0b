"""Find image files, and decode them to pixel arrays."""

import io
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Self

import numpy as np
import pi_heif

# Pillow would import its plugins on first use, from whichever thread decodes an image.
from PIL import (  # noqa: F401
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageOps,
    JpegImagePlugin,
    MpoImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from stylecap.data.bit_depth import convert_to_8_bit
from stylecap.errors import DataError
from stylecap.io.files import list_files

ImageInput = str | Path | bytes | Image.Image

IMAGE_SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jfi", ".jif", ".pjpeg", ".pjp", ".mpo", ".png", ".apng",
    ".webp", ".avif", ".avifs", ".heic", ".heics", ".heif", ".heifs", ".hif", ".bmp", ".dib",
    ".gif", ".tif", ".tiff",
}  # fmt: skip
IMAGE_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "TIFF", "DIB"]
MAX_PIXELS = 160 * 10**6
LARGE_IMAGE_PIXELS = 8 * 10**6  # larger images are decoded one at a time, to bound memory use
MAX_SKIPPED_FRACTION = 0.1

_HIGH_BIT_DEPTH_MODES = "I", "F"  # prefixes of Pillow's modes
_LARGE_IMAGE_LOCK = Lock()
pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # see MAX_PIXELS


class UnreadableImageError(DataError):
    """An image is missing, corrupt, too large or in an unsupported format."""

    @classmethod
    def from_reason(cls, source: ImageInput, reason: str) -> Self:
        """Build the error for `source`, which the message names if it is a path."""
        name = source if isinstance(source, str | Path) else "the image"
        return cls(f"cannot read {name}: {reason.strip().rstrip('.')}.")


def load_pixels(source: ImageInput, size: int) -> np.ndarray:
    """Decode `source` to uint8 RGB of shape `(size, size, 3)`, by resizing without cropping."""
    return np.asarray(_decode_image(source, size).resize((size, size), Image.Resampling.BICUBIC))


def load_thumbnail(source: ImageInput, max_size: int) -> Image.Image:
    """Decode `source` with its aspect ratio preserved, and no side over `max_size` pixels."""
    image = _decode_image(source, max_size)
    scale = min(1, max_size / max(image.size))
    return image.resize([max(1, round(length * scale)) for length in image.size])


def has_high_bit_depth(path: Path) -> bool:
    """Return whether `path` is a grayscale image of over 8 bits. Only its header is read."""
    try:
        with Image.open(path, formats=["PNG", "TIFF"]) as image:
            return image.mode.startswith(_HIGH_BIT_DEPTH_MODES)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _decode_image(source: ImageInput, size: int) -> Image.Image:
    """Decode `source` to upright RGB. A large image is reduced to no less than twice `size`."""
    try:
        if isinstance(source, Image.Image):
            return _convert_to_rgb(source.copy(), size)
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft("RGB", (2 * size, 2 * size))
            is_large = image.width * image.height > LARGE_IMAGE_PIXELS
            with _LARGE_IMAGE_LOCK if is_large else nullcontext():
                reduced_image = _convert_to_rgb(image, size)
                image.close()  # frees the pixels before the lock is released
    except Exception as error:  # Pillow's decoders raise many exception types on corrupt input
        raise UnreadableImageError.from_reason(source, _describe_error(error)) from error
    return reduced_image


def _describe_error(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has over {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, Image.UnidentifiedImageError):
        return f"it is none of {', '.join(IMAGE_FORMATS)}"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _convert_to_rgb(image: Image.Image, size: int) -> Image.Image:
    """Apply the EXIF orientation, reduce toward twice `size`, and composite any alpha on white."""
    image.load()
    # Pillow transposes the pixels first, then serializes the EXIF tags, which can be malformed.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(_HIGH_BIT_DEPTH_MODES):
        image = convert_to_8_bit(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    image = image.reduce((max(1, image.width // (2 * size)), max(1, image.height // (2 * size))))
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")


def list_images(paths: Iterable[Path], skipped: Counter[str] | None = None) -> list[Path]:
    """Return `paths`, with each directory replaced by the images under it.

    Each skipped directory entry is counted in `skipped`, by reason.
    """
    image_paths = []
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        files = list_files(path, IMAGE_SUFFIXES, skipped) if path.is_dir() else [path]
        if not files:
            raise DataError(f"{path} contains no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
        image_paths += files
    return image_paths


def locate_images(names: Sequence[str], directory: Path) -> list[Path | None]:
    """Return the file under `directory` for each of `names`, or None if there is no unique match.

    A name is a relative path, or else a case-insensitive file name or stem.
    """
    if not directory.is_dir():
        raise DataError(f"{directory} is not a directory. `images` takes the images' directory.")
    files = list_files(directory, IMAGE_SUFFIXES)
    files_by_relative_path = {path.relative_to(directory).as_posix(): path for path in files}
    files_by_name = defaultdict(list)
    for path in files:
        files_by_name[_fold_case(path.name)].append(path)
        files_by_name[_fold_case(path.stem)].append(path)

    def find_file(name: str) -> Path | None:
        if name in files_by_relative_path:
            return files_by_relative_path[name]
        candidates = files_by_name.get(_fold_case(PurePosixPath(name).name), [])
        parent = _fold_case(f"/{name}".rpartition("/")[0])
        matches = [
            path for path in candidates if _fold_case(path.parent.as_posix()).endswith(parent)
        ]
        if len(matches) == 1:
            return matches[0]
        is_flattened = len(candidates) == 1 and candidates[0].parent == directory
        return candidates[0] if is_flattened else None

    return [find_file(name.replace("\\", "/").removeprefix("./")) for name in names]


def check_skipped_fraction(errors: Sequence[str], image_count: int) -> None:
    """Raise `DataError` if `errors` exceed `MAX_SKIPPED_FRACTION` of `image_count`."""
    if len(errors) > MAX_SKIPPED_FRACTION * image_count:
        raise DataError(
            f"{len(errors):,} of {image_count:,} images are missing or unreadable, which is over "
            f"{MAX_SKIPPED_FRACTION:.0%}:\n{format_error_list(errors, 3)}\n"
            "Check `images`, or list the available images in a file for `split`."
        )


def format_error_list(errors: Sequence[str], max_count: int = 20) -> str:
    """Format the first `max_count` of `errors` as indented lines, and count the remainder."""
    remainder = [f"… and {len(errors) - max_count:,} more."] if len(errors) > max_count else []
    return "\n".join(f"  {line}" for line in [*errors[:max_count], *remainder])


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
