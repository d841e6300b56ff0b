"""The starter model's quality on real images, and their packaging."""

import json
import subprocess
import zipfile

import pytest
from PIL import Image

import stylecap
from stylecap.config.caption_options import CaptionOptions
from stylecap.data.images import load_pixels
from stylecap.io.starter import STARTER_DIRECTORY
from stylecap.text.words import split_words

IMAGE_COUNT, CAPTIONS_PER_IMAGE = 8, 5
MIN_CIDER = 0.65


@pytest.fixture(scope="module")
def starter():
    return stylecap.load(precision="fp32")


def test_styles_rewrite_a_caption_and_keep_its_subject(starter):
    plain = "A zebra grazing in a grassy field."
    captions = starter.restyle(plain, ["fairy_tales", "lyrics", "headline"])
    for caption in captions:
        assert "zebra" in caption.lower() and not caption.warnings
        assert len(set(split_words(caption, "en")) - set(split_words(plain, "en"))) >= 3
    headline_words = captions[-1].split()
    assert sum(word[0].isupper() for word in headline_words) > 0.7 * len(headline_words)


def test_plain_captions_of_held_out_images_exceed_minimum_cider(
    starter, real_data_directory, tmp_path
):
    flickr8k = real_data_directory / "flickr8k"
    reference_lines = (flickr8k / "dev.token.txt").read_text().splitlines()
    reference_lines = reference_lines[: IMAGE_COUNT * CAPTIONS_PER_IMAGE]
    (references := tmp_path / "references.txt").write_text("\n".join(reference_lines))
    image_names = [line.partition("#")[0] for line in reference_lines[::CAPTIONS_PER_IMAGE]]

    def compute_cider(captions):
        records = [
            {"image": name, "caption": caption}
            for name, caption in zip(image_names, captions, strict=True)
        ]
        (results := tmp_path / "results.json").write_text(json.dumps(records))
        return stylecap.evaluate(captions=references, results=results, java=False)["plain"]["cider"]

    captions = starter.caption([flickr8k / "images" / name for name in image_names])
    mismatched_captions = captions[1:] + captions[:1]
    assert compute_cider(captions) > MIN_CIDER > compute_cider(mismatched_captions)


def test_starter_names_uncommon_subjects_with_confidence(real_data_directory, starter):
    names_by_image = json.loads((real_data_directory / "objects/names.json").read_bytes())
    image_names = sorted(names_by_image)[10::100]

    captions = starter.caption(
        real_data_directory / "objects/images" / name for name in image_names
    )

    named_captions = [
        caption
        for caption, image_name in zip(captions, image_names, strict=True)
        if any(name in caption.lower() for name in names_by_image[image_name]["names"])
    ]
    assert len(named_captions) >= 4
    assert all(
        caption.confidence > 0.3 and len(caption.split()) <= 16 for caption in named_captions
    )


def test_starter_uses_a_context_and_only_matching_keywords(real_data_directory, starter):
    image = real_data_directory / "flickr8k/images/1032122270_ea6f0beedb.jpg"  # dogs on grass
    features = starter.encode_images([load_pixels(image, starter.image_size)])

    def caption_image(**options):
        return starter.caption_features(features, options=CaptionOptions(**options))[0]

    assert "Utrecht" in caption_image(context="Trip to Utrecht")
    assert "hound" in caption_image(keywords=["teapot", "hound"])
    assert caption_image(keywords=["teapot", "sailboat"]) == caption_image()
    assert "dog" in (short := caption_image(max_words=4)) and len(short.split()) <= 4


def test_starter_has_low_confidence_in_a_blank_image(starter):
    (caption,) = starter.caption(Image.new("RGB", (64, 48), "green"))
    assert caption.confidence < 0.3 and "green" in caption


def test_wheel_contains_the_starter_and_data_files_within_the_size_limit(tmp_path):
    repository_root = STARTER_DIRECTORY.parents[2]
    build_command = ["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, repository_root]
    subprocess.run(build_command, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        sizes_by_name = {entry.filename: entry.file_size for entry in wheel.filelist}
    expected_names = [
        "starter/model/model.json",
        "starter/model/nouns.safetensors",
        "starter/README.md",
        "serving/static/page.js",
        "text/content_filter.yaml",
        "evaluation/templates/report.html",
        "config/presets/captioner.yaml",
    ]
    assert {f"stylecap/{name}" for name in expected_names} <= sizes_by_name.keys()
    assert sum(size for name, size in sizes_by_name.items() if "/starter/" in name) <= 20 * 10**6
