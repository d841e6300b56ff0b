"""Conversion of 16-bit, 32-bit and floating-point grayscale images to 8 bits."""

import numpy as np
from PIL import ExifTags, Image

BIT_DEPTHS = 8, 10, 12, 14, 16, 20, 24, 31, 32
MAX_RELATIVE_INTENSITY = 32  # a floating-point image with a lower peak is not on a 0-255 scale
_TIFF_SIGNED_INTEGER = 2


def convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Return `image`, whose mode is `I`, `I;16` or `F`, in mode `L`.

    Files rarely record how many bits a sensor filled, so the bit depth is the smallest of
    `BIT_DEPTHS` that holds the peak sample. Floating-point samples span 0 to 1, unless their peak
    is higher. An image with negative samples is scaled from its minimum to its maximum.
    """
    samples = np.asarray(image)
    tiff_tags = getattr(image, "tag_v2", None)
    if image.mode == "F":
        peak = samples.max(where=np.isfinite(samples), initial=0)
        samples = np.nan_to_num(samples, posinf=peak, neginf=0)
    elif image.mode == "I" and tiff_tags:
        sample_format = tiff_tags.get(ExifTags.Base.SampleFormat, ())
        if _TIFF_SIGNED_INTEGER not in sample_format:  # Pillow stores uint32 samples as int32
            samples = samples.view(np.uint32)
    minimum, peak = float(samples.min()), float(samples.max())
    if minimum < 0:
        scaled = np.interp(samples, (minimum, peak), (0, 255)).round()
    elif peak >= 2 ** BIT_DEPTHS[-1] or (image.mode == "F" and peak < MAX_RELATIVE_INTENSITY):
        scaled = (samples * (255 / max(peak, 1))).round()
    else:
        scaled = samples // 2 ** (_infer_bit_depth(samples, peak) - 8)
    return Image.fromarray(scaled.astype(np.uint8))


def _infer_bit_depth(samples: np.ndarray, peak: float) -> int:
    # Widening 8 bits to 16 multiplies by 257, which identifies even a dark image as full-range.
    if peak < 2**16 and not (samples % 257).any():
        return 16
    return next(bit_depth for bit_depth in BIT_DEPTHS if peak < 2**bit_depth)
