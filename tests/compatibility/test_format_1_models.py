"""Models and a style file that the release wrote open, and give the release's outputs."""

from functools import cache

import pytest
import torch
from internals import compute_captioner_logits, compute_translator_logits
from released_files import FIXTURES, IMAGES, extract_archive, read_json, read_tensors

import stylecap

OUTPUTS = read_json("outputs")
CAPTIONERS = ["small", "paper", "fluent", "pivot", "pivot_paper"]
TRANSLATORS = ["nmt_small", "nmt_base", "nmt_paper"]
# Image features are rounded to fp16, and another CPU rounds a few of them the other way.
CAPTIONER_TOLERANCE, TRANSLATOR_TOLERANCE = 5e-3, 5e-4


@pytest.fixture(scope="module")
def extract_model(tmp_path_factory):
    return cache(lambda name: extract_archive(f"models/{name}", tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def load_model(extract_model):
    return cache(lambda name: stylecap.load(extract_model(name), precision="fp32"))


def assert_logits_match(logits, model_name, tolerance):
    torch.testing.assert_close(logits, read_tensors("logits", model_name), atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", CAPTIONERS)
def test_captioner_logits_are_unchanged(name, extract_model):
    logits = compute_captioner_logits(extract_model(name), IMAGES)
    assert_logits_match(logits, name, CAPTIONER_TOLERANCE)


@pytest.mark.parametrize("name", CAPTIONERS)
def test_plain_captions_are_unchanged(name, load_model):
    assert load_model(name).caption(IMAGES) == OUTPUTS["captions"][name]["plain"]


def test_styled_captions_of_paper_are_unchanged(load_model):
    captions = load_model("paper").caption(IMAGES, "fairy_tales")
    assert captions == OUTPUTS["captions"]["paper"]["fairy_tales"]


@pytest.mark.parametrize("name", ["small", "fluent"])
def test_style_with_stored_phrases_runs_on_its_gains_with_a_warning(name, load_model):
    captioner = load_model(name)
    assert captioner.styles == ["fairy_tales"]
    plain, styled = captioner.caption(IMAGES[0], "all")
    assert not plain.warnings and "weaker than in stylecap 0.1.0" in styled.warnings[-1]
    assert captioner.caption(IMAGES, "fairy_tales:2") != captioner.caption(IMAGES)


@pytest.mark.parametrize("name", TRANSLATORS)
def test_translator_logits_are_unchanged(name, extract_model):
    assert_logits_match(compute_translator_logits(extract_model(name)), name, TRANSLATOR_TOLERANCE)


@pytest.mark.parametrize("name", TRANSLATORS)
def test_translations_are_unchanged(name, load_model):
    assert load_model(name).translate(OUTPUTS["sources"]) == OUTPUTS["translations"][name]


def test_style_file_can_be_added_to_its_model(run_cli, tmp_path):
    directory = extract_archive("models/small", tmp_path / "model")
    result = run_cli("add-style", directory, "--styles", FIXTURES / "legends.safetensors")
    assert result.returncode == 0, result.stderr

    logits = compute_captioner_logits(directory, IMAGES)
    assert_logits_match(logits, "with_legends", CAPTIONER_TOLERANCE)
    captioner = stylecap.load(directory, precision="fp32")
    assert captioner.styles == ["fairy_tales", "legends"]
    assert captioner.caption(IMAGES) == OUTPUTS["captions"]["with_legends"]["plain"]


def test_style_file_that_is_imported_onto_itself_keeps_its_phrases(tmp_path):
    directory = extract_archive("models/small", tmp_path / "model")
    content = (path := directory / "styles/fairy_tales.safetensors").read_bytes()
    stylecap.add_style(directory, styles=[path], replace=True)
    assert path.read_bytes() == content
