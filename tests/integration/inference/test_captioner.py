"""Caption quality and determinism, on a `small` model trained on the synthetic dataset."""

import json
import subprocess
import sys
from random import Random
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stylecap
from stylecap.data.synthetic.scenes import Scene, SceneObject
from stylecap.text.normalization import is_complete_sentence
from stylecap.text.words import has_repeated_trigram


@pytest.mark.parametrize("style", ["plain", "fairy_tales", "lyrics"])
def test_captions_of_unseen_images_name_their_content(
    small_captioner, test_images, expected_facts, extract_facts, style
):
    captions = small_captioner.caption(test_images, style)
    pairs = zip(captions, expected_facts, strict=True)
    assert mean(extract_facts(caption) == expected for caption, expected in pairs) >= 0.85


@pytest.mark.parametrize(("square_color", "circle_color"), [("red", "blue"), ("blue", "red")])
def test_colors_are_bound_to_their_shapes(
    small_captioner, extract_facts, square_color, circle_color
):
    scene = Scene(SceneObject(square_color, "square"), SceneObject(circle_color, "circle"), "snow")
    for caption in small_captioner.caption(scene.render_image(Random(0)), "all"):
        assert extract_facts(caption) == [square_color, "square", circle_color, "circle", "snow"]


def test_each_style_has_its_openings_and_verse_has_line_breaks(small_captioner, test_images):
    openings = ("Once upon", "Long ago", "In a faraway", "One enchanted")
    for caption in small_captioner.caption(test_images, "plain"):
        assert caption.startswith(("A ", "An ", "There ")) and "\n" not in caption
    tales = small_captioner.caption(test_images, "fairy_tales")
    assert mean(caption.startswith(openings) for caption in tales) >= 0.9
    assert (
        mean("\n" in caption for caption in small_captioner.caption(test_images, "lyrics")) >= 0.9
    )


def test_training_replaces_each_default_strength(small_captioner):
    strengths = [style.strength for style in small_captioner.artifact.styles]
    assert len(strengths) == 2
    assert all(0.5 <= strength < 1.3 and strength != 1 for strength in strengths)


def test_strength_zero_equals_plain(small_captioner, test_images):
    assert small_captioner.caption(test_images, "lyrics:0") == small_captioner.caption(test_images)


def test_fp32_caption_is_independent_of_its_batch(small_captioner, test_images, two_threads):
    specs = ["plain", "lyrics", "fairy_tales:0.5+lyrics:0.5"]
    expected = [
        small_captioner.caption(image, spec)[0] for image in test_images[:6] for spec in specs
    ]
    assert small_captioner.caption(test_images[:6], specs) == expected


def test_default_precision_is_repeatable_and_nearly_independent_of_the_batch(
    small_model_directory, test_images
):
    captioner = stylecap.load(small_model_directory)
    batched = captioner.caption(test_images, "all")
    assert batched == stylecap.load(small_model_directory).caption(test_images, "all")
    unbatched = [caption for image in test_images for caption in captioner.caption(image, "all")]
    assert mean(left == right for left, right in zip(unbatched, batched, strict=True)) >= 0.97


@settings(max_examples=15)
@given(st.floats(0, 4), st.floats(0, 4))
def test_any_blend_gives_a_complete_sentence(
    small_captioner, test_images, tale_strength, lyric_strength
):
    spec = f"fairy_tales:{tale_strength}+lyrics:{lyric_strength}"
    for caption in small_captioner.caption(test_images[:2], spec):
        assert is_complete_sentence(caption, "en") and caption[0].isupper()
        assert not has_repeated_trigram(caption, "en") and "<" not in caption


def test_captioning_does_not_require_ray_deepspeed_or_mlflow(small_model_directory, test_images):
    program = (
        "import sys; sys.modules.update(ray=None, deepspeed=None, mlflow=None);"
        "from stylecap.cli import main; main()"
    )
    arguments = ["caption", test_images[0], "--model", small_model_directory, "--format", "jsonl"]
    output = subprocess.check_output([sys.executable, "-c", program, *arguments])
    (expected,) = stylecap.load(small_model_directory).caption(test_images[0])
    assert json.loads(output) == {
        "image": str(test_images[0]),
        "style": "plain",
        "caption": expected,
        "confidence": pytest.approx(expected.confidence, abs=0.05),
    }
