"""The content filter constrains even a decoder that was trained on the banned words."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stylecap
from stylecap.artifacts.serialization import load_captioner
from stylecap.inference.loading import build_captioner
from stylecap.text.content_filter import ContentFilter, get_content_filter
from stylecap.text.words import split_words


@pytest.fixture(scope="module")
def profane_model(build_dln_settings, synthetic_dataset, tmp_path_factory):
    """Trained without the filter. Circles are called girls, and the style has banned words."""
    source, directory = synthetic_dataset.directory, tmp_path_factory.mktemp("profane")
    captions = (source / "train.en.txt").read_text().replace("circle", "girl")
    tales = (source / "styles/fairy_tales.txt").read_text().replace("circle", "girl")
    tales = re.sub(r", and (so|the) .*", ", and kissed.", tales).replace(" they ", " shit ")
    (directory / "captions.txt").write_text(captions)
    (directory / "tales.txt").write_text(tales)
    overrides = {
        "captions": [directory / "captions.txt"],
        "styles": [directory / "tales.txt"],
        "calibration.photos": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ContentFilter, "is_allowed", lambda *_, **__: True)
        return load_captioner(stylecap.train(build_dln_settings(overrides)))


@pytest.fixture(scope="module")
def profane_captioner(profane_model):
    return build_captioner(profane_model)


@pytest.fixture(scope="module")
def child_images(test_images, expected_facts):
    labeled_images = zip(test_images, expected_facts, strict=True)
    return [image for image, facts in labeled_images if "circle" in facts]


def collect_words(captions):
    return {word for caption in captions for word in split_words(caption, "en")}


@settings(max_examples=8)
@given(st.floats(0, 4))
def test_banned_words_are_absent_at_any_strength(profane_captioner, child_images, strength):
    captions = profane_captioner.caption(child_images[:12], f"tales:{strength}")
    assert collect_words(captions).isdisjoint({"shit", "kissed"})


def test_romantic_word_is_generated_without_a_child(profane_captioner, test_images, child_images):
    images = [image for image in test_images if image not in child_images]
    assert "kissed" in collect_words(profane_captioner.caption(images, "tales"))


def test_greedy_decoding_emits_the_obscenity_only_without_the_filter(
    profane_model, test_images, monkeypatch
):
    # The obscenity gets twice the logit of "a", so that it is the most probable token somewhere.
    (obscenity_id,), (article_id,) = profane_model.tokenizer.encode(["shit", "a"])
    weight = profane_model.weights["decoder.output.weight"].clone()
    weight[obscenity_id] = 2 * weight[article_id]
    model = replace(
        profane_model, weights=profane_model.weights | {"decoder.output.weight": weight}
    )
    model = model.with_generation_config(block_repeats=False, coverage_penalty=0, beam_size=1)
    images = test_images[:12]
    assert "shit" not in collect_words(build_captioner(model).caption(images, "tales"))

    monkeypatch.setattr(get_content_filter("en").offensive, "has_word", lambda word: False)
    assert "shit" in collect_words(build_captioner(model).caption(images, "tales"))
