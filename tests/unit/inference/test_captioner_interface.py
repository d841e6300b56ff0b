from dataclasses import replace

import pytest
import torch
from PIL import Image

import stylecap
from stylecap.errors import ConfigError
from stylecap.inference.dln_captioner import DlnCaptioner
from stylecap.inference.keyword_captioner import KeywordCaptioner
from stylecap.inference.loading import build_captioner
from stylecap.inference.pivot_captioner import PivotCaptioner
from stylecap.text.normalization import is_complete_sentence


@pytest.fixture(scope="module")
def captioner(extract_tiny_model):
    return stylecap.load(extract_tiny_model("small"), precision="fp32")


@pytest.mark.parametrize(
    ("name", "expected_class"),
    [("small", KeywordCaptioner), ("paper", DlnCaptioner), ("pivot_paper", PivotCaptioner)],
)
def test_model_type_selects_the_class(extract_tiny_model, name, expected_class):
    assert type(stylecap.load(extract_tiny_model(name))) is expected_class


def test_random_weights_still_give_sentences_of_words(captioner, test_images):
    torch.manual_seed(0)
    weights = {
        name: torch.randn_like(tensor) for name, tensor in captioner.artifact.weights.items()
    }
    untrained_captioner = build_captioner(replace(captioner.artifact, weights=weights))
    for caption in untrained_captioner.caption(test_images[:3], "all"):
        assert caption[0].isalpha() and is_complete_sentence(caption, "en")


def test_image_can_be_a_path_bytes_or_a_pillow_image(captioner, test_images):
    path = test_images[0]
    with Image.open(path) as image:
        captions = captioner.caption([path, str(path), path.read_bytes(), image])
    assert len(captions) == 4 and len(set(captions)) == 1


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{}x", "the closest is '{}'"),
        ("../../{}", "no style"),
        ("{}:-1", "from 0 to 4"),
        ("{}:nan", "from 0 to 4"),
        ("{}:high", "from 0 to 4"),
        ("{0}:3+{0}:3", "from 0 to 4"),
    ],
)
def test_invalid_style_spec_is_rejected(captioner, test_images, spec, message):
    style = captioner.styles[0]
    with pytest.raises(ConfigError, match=message.format(style)):
        captioner.caption(test_images[0], spec.format(style))


@pytest.mark.parametrize("name", ["small", "paper", "pivot_paper"])
def test_every_model_type_applies_candidates_and_max_words(extract_tiny_model, test_images, name):
    captioner = stylecap.load(extract_tiny_model(name), precision="fp32")
    (default,) = captioner.caption(test_images[0])
    (caption,) = captioner.caption(test_images[0], candidates=2)
    assert caption == default == caption.candidates[0] and 0 < caption.confidence <= 1
    assert default.candidates == [default]
    assert len(set(caption.candidates)) == len(caption.candidates) <= 2
    for short in captioner.caption(test_images[0], "all", max_words=3):
        assert len(short.split()) <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": 11}, "less than or equal to 10"),
        ({"max_words": 0}, "`max_words`"),
        ({"max_word": 5}, "unknown setting"),
        ({"context": "x" * 10_000}, r"^.{,300}at most 300 characters"),
        ({"keywords": "teapot"}, "`keywords`"),
        ({"keywords": ["teapot"]}, "require a vision-language model"),
    ],
)
def test_invalid_option_is_rejected(captioner, test_images, options, message):
    with pytest.raises(ConfigError, match=message):
        captioner.caption(test_images[0], **options)
