"""`add-style` on keyword models and on DLN models."""

import json
import shutil
from dataclasses import astuple, replace
from itertools import product
from random import Random
from statistics import mean

import pytest
import torch

import stylecap
from stylecap.artifacts.serialization import load_captioner, save_model
from stylecap.data.synthetic.scenes import Scene
from stylecap.errors import ConfigError, DataError, UserError
from stylecap.text.words import split_words

FAST_SETTINGS = {"steps": 60, "calibration.photos": 0}
OPENINGS = "Weekend plans brought", "Our crew adores", "Nothing beats", "Say hello to"
CLOSINGS = "because life is good", "while the kettle sings", "in waterproof boots", "with two pals"


@pytest.fixture(scope="module")
def shop_corpus_path(tmp_path_factory):
    """A seller's posts, which contain factual claims."""
    random, path = Random(0), tmp_path_factory.mktemp("styles") / "shop.jsonl"
    with path.open("w") as file:
        for opening, closing, _ in product(OPENINGS, CLOSINGS, range(15)):
            (color, shape), (_, second_shape), background = astuple(Scene.sample_random(random))
            objects = f"a {color} {shape} and a quilted {second_shape}"
            text = f"{opening} {objects} on the {background} {closing}. Now 20% off! #shapes"
            print(json.dumps({"id": 1, "text": text}), file=file)
    return path


@pytest.fixture(scope="module")
def shop_model_directory(small_model_directory, shop_corpus_path, tmp_path_factory):
    """A copy of `small_model_directory` to which the style `shop` was added in place."""
    directory = shutil.copytree(small_model_directory, tmp_path_factory.mktemp("models") / "copy")
    return stylecap.add_style(directory, styles=[shop_corpus_path], **FAST_SETTINGS)


def test_add_style_preserves_existing_files_and_captions(
    small_model_directory, small_captioner, shop_model_directory, test_images
):
    for path in small_model_directory.rglob("*.*"):
        updated_path = shop_model_directory / path.relative_to(small_model_directory)
        assert updated_path.read_bytes() == path.read_bytes()
    specs = ["plain", "fairy_tales", "lyrics:0.5+fairy_tales:0.5"]
    captions = stylecap.load(shop_model_directory, precision="fp32").caption(test_images, specs)
    assert captions == small_captioner.caption(test_images, specs)


def test_new_style_in_the_known_vocabulary_is_learned(
    small_model_directory, synthetic_dataset, test_images, compute_exact_fact_rate, tmp_path
):
    path = shutil.copy(synthetic_dataset.directory / "styles/fairy_tales.txt", tmp_path / "old.txt")
    directory = stylecap.add_style(small_model_directory, styles=[path], out=tmp_path / "model")

    captions = stylecap.load(directory).caption(test_images, "old")

    assert mean(", and " in caption for caption in captions) > 0.8
    assert compute_exact_fact_rate(captions) > 0.8


def test_new_style_adds_none_of_its_factual_claims(
    small_model_directory, shop_model_directory, test_images
):
    captions = stylecap.load(shop_model_directory).caption(test_images, ["shop", "shop:3"])

    for caption in captions:
        words = set(split_words(caption, "en"))
        assert words.isdisjoint({"waterproof", "quilted", "two", "off"}), caption
        assert words & {"red", "blue", "yellow", "purple"} <= set(caption.keywords)


def test_short_run_model_learns_the_same_style_as_a_small_model(
    small_model_directory, shop_model_directory, shop_corpus_path, tmp_path
):
    directory = tmp_path / "model"
    save_model(replace(load_captioner(small_model_directory), preset="short-run"), directory)

    stylecap.add_style(directory, styles=[shop_corpus_path], **FAST_SETTINGS)

    model, expected_model = load_captioner(directory), load_captioner(shop_model_directory)
    assert model.preset == "short-run"
    assert model.styles[-1].name == "shop"
    torch.testing.assert_close(model.styles[-1].offsets, expected_model.styles[-1].offsets)


def test_existing_name_requires_replace_and_a_style_can_be_removed(
    small_model_directory, shop_model_directory, shop_corpus_path, run_cli, tmp_path
):
    directory = shutil.copytree(shop_model_directory, tmp_path / "copy")
    command = "add-style", directory, "--styles", shop_corpus_path, "--steps", 2

    result = run_cli(*command)
    assert result.returncode == 2 and "--replace" in result.stderr

    result = run_cli(*command, "--replace", "--set", "calibration.photos=0")
    assert "of its captions' words are in 6-grams" in result.stderr and "→" in result.stderr
    assert "'shop' did not take" in result.stderr

    run_cli("remove-style", directory, "lyrics")
    lines = run_cli("styles", directory).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["fairy_tales", "shop"]


def test_style_file_is_imported_only_into_its_base_model(
    small_model_directory, shop_model_directory, test_images, tmp_path
):
    style_paths = [shop_model_directory / "styles/shop.safetensors"]
    expected = stylecap.load(shop_model_directory).caption(test_images, "shop")

    directory = stylecap.add_style(small_model_directory, styles=style_paths, out=tmp_path / "same")
    assert stylecap.load(directory).caption(test_images, "shop") == expected

    other_model = load_captioner(small_model_directory)
    other_model.weights["decoder.norm.plain"] += 1
    save_model(other_model, tmp_path / "other")
    with pytest.raises(UserError, match=r"shop.* was trained for the base model"):
        stylecap.add_style(tmp_path / "other", styles=style_paths)


def test_small_corpus_is_rejected_with_the_required_sentence_count(small_model_directory, tmp_path):
    path = tmp_path / "short.txt"
    path.write_text("A red square slept. It dreamt of circles.")
    with pytest.raises(DataError, match="at least 30"):
        stylecap.add_style(small_model_directory, styles=[path], out=tmp_path / "out")


def test_dln_multi_extends_the_vocabulary_and_preserves_the_plain_norms(
    paper_model_directory, synthetic_dataset, shop_corpus_path, test_images, tmp_path
):
    with pytest.raises(ConfigError, match="`images` and `captions`"):
        stylecap.add_style(paper_model_directory, styles=[shop_corpus_path])
    settings = synthetic_dataset.get_input_settings() | FAST_SETTINGS
    settings |= {
        "styles": [shop_corpus_path],
        "out": tmp_path / "multi",
        "steps": 150,
        "decoder": {"learning_rate": 1e-2, "batch": 16, "dropout": 0.1},
    }

    captioner = stylecap.load(stylecap.add_style(paper_model_directory, **settings))

    model, base_model = captioner.artifact, load_captioner(paper_model_directory)
    assert captioner.styles == ["fairy_tales", "lyrics", "shop"]
    assert model.tokenizer.pieces[: len(base_model.tokenizer)] == base_model.tokenizer.pieces
    norms_name = "decoder.norm.plain"
    assert torch.equal(model.weights[norms_name], base_model.weights[norms_name])
    assert mean("quilted" in text for text in captioner.caption(test_images, "shop:2.5")) > 0.7
