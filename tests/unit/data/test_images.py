"""Decoding and locating images."""

import io
import random
import struct
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from stylecap.data.images import (
    IMAGE_FORMATS,
    UnreadableImageError,
    list_images,
    load_pixels,
    load_thumbnail,
    locate_images,
)

SIZE = 32
GRAY = np.linspace(20, 230, SIZE * SIZE).reshape(SIZE, SIZE).astype(np.uint8)


def encode_image(samples, image_format, **options):
    Image.fromarray(samples).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def decode_gray(content):
    return load_pixels(content, SIZE)[..., 0]


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("image_format", "dtype"), [("PNG", "<u2"), ("TIFF", ">u2"), ("TIFF", "i4"), ("TIFF", "f4")]
)
def test_high_bit_depth_matches_8_bit_pixels(bit_depth, image_format, dtype):
    samples = (GRAY.astype(int) << (bit_depth - 8)).astype(dtype)
    assert np.array_equal(decode_gray(encode_image(samples, image_format)), GRAY)


def test_32_bit_samples_match_8_bit_pixels():
    signed = encode_image(GRAY.astype(np.int32) << 23, "TIFF")
    unsigned = encode_image((GRAY.astype(np.uint32) << 24).view(np.int32), "TIFF")
    sample_format_tag = struct.pack("<HHI", 339, 3, 1)
    unsigned = unsigned.replace(sample_format_tag + b"\2", sample_format_tag + b"\1")
    assert np.array_equal(decode_gray(signed), GRAY)
    assert np.array_equal(decode_gray(unsigned), GRAY)


def test_unit_range_floats_match_8_bit_pixels_despite_non_finite_samples():
    samples = (GRAY / 255).astype(np.float32)
    samples[0, :2] = np.nan, np.inf
    assert np.array_equal(decode_gray(encode_image(samples, "TIFF"))[1:], GRAY[1:])


def test_negative_samples_are_scaled_to_full_range():
    decoded = decode_gray(encode_image(GRAY.astype(np.int32) * 10 - 1000, "TIFF"))
    assert (decoded[0, 0], decoded[-1, -1]) == (0, 255)


def test_dark_full_range_16_bit_image_is_not_brightened():
    dark = GRAY // 8
    assert np.array_equal(decode_gray(encode_image(dark.astype(np.uint16) * 257, "PNG")), dark)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_applied_despite_malformed_exif_tag(image_format):
    orientation = struct.pack("<HHII", 274, 3, 1, 3)
    resolution_as_text = struct.pack("<HHI4s", 282, 2, 4, b"abc\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    decoded = decode_gray(encode_image(GRAY[::-1, ::-1], image_format, exif=exif))
    np.testing.assert_allclose(decoded, GRAY, atol=8)


def test_unparseable_exif_is_ignored():
    assert np.array_equal(decode_gray(encode_image(GRAY, "PNG", exif=b"not TIFF data")), GRAY)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_corrupt_file_decodes_or_raises_unreadable_image_error(image_format):
    generator, error_count = random.Random(0), 0
    for _ in range(60):
        content = bytearray(encode_image(GRAY, image_format))
        content[generator.randrange(min(len(content), 120))] = generator.randrange(256)
        try:
            assert load_pixels(bytes(content), SIZE).shape == (SIZE, SIZE, 3)
        except UnreadableImageError:
            error_count += 1
    assert error_count


def test_thumbnail_accepts_extreme_aspect_ratio():
    assert load_thumbnail(Image.new("RGB", (5000, 1)), 64).size == (64, 1)


def test_list_images_accepts_every_supported_extension_and_counts_other_files(tmp_path):
    extensions = Image.registered_extensions()
    expected = {
        tmp_path / f"a{suffix}" for suffix in extensions if extensions[suffix] in IMAGE_FORMATS
    }
    for path in (*expected, tmp_path / "notes.txt"):
        path.touch()
    skipped = Counter()
    assert set(list_images([tmp_path], skipped)) == expected
    assert skipped == {"unsupported file type": 1}


def test_headerless_bitmap_is_decoded():
    assert np.array_equal(decode_gray(encode_image(GRAY, "DIB")), GRAY)


def test_wide_image_is_resized_without_cropping():
    image = Image.new("RGB", (900, 100), "white")
    image.paste("red", (0, 0, 60, 100))
    assert load_pixels(image, 32)[16, 0].tolist() == [255, 0, 0]


def test_exif_orientation_is_applied(tmp_path):
    upright = Image.linear_gradient("L").convert("RGB")
    (exif := Image.Exif())[274] = 3
    upright.rotate(180).save(tmp_path / "rotated.png", exif=exif)
    assert np.array_equal(load_pixels(tmp_path / "rotated.png", 32), load_pixels(upright, 32))


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        ("WEBP", "RGB"),
        ("AVIF", "RGB"),
        ("PNG", "RGBA"),
        ("PNG", "I;16"),
        ("JPEG", "CMYK"),
        ("GIF", "L"),
    ],
)
@pytest.mark.parametrize("size", [(1, 1), (700, 300)])
def test_gray_level_is_preserved_in_any_format_and_mode(image_format, mode, size):
    color = {"RGBA": (0, 0, 0, 127), "I;16": 128 * 257, "CMYK": (0, 0, 0, 127)}.get(mode, "#808080")
    Image.new(mode, size, color).save(content := io.BytesIO(), image_format)
    assert abs(load_pixels(content.getvalue(), 32).astype(int) - 128).max() <= 2


def test_image_over_pixel_limit_is_rejected():
    Image.new("1", (13_000, 13_000)).save(content := io.BytesIO(), "PNG")
    with pytest.raises(UnreadableImageError, match="over 160 megapixels"):
        load_pixels(content.getvalue(), 32)


def test_locate_images_ignores_case_and_stays_inside_directory(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("images/DOG.JPG", "private.jpg"):
        (tmp_path / name).touch()
    names = ["dog.jpg", "../private.jpg", str(tmp_path / "private.jpg")]
    assert locate_images(names, tmp_path / "images") == [tmp_path / "images/DOG.JPG", None, None]
