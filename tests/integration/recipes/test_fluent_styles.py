"""The styles of `fluent`, on a tiny language model whose rewriter is trained here."""

import asyncio
import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random
from statistics import mean

import httpx2
import pandas as pd
import pytest
import torch
from tiny_models import save_language_model

import stylecap
from stylecap.artifacts.serialization import load_captioner, save_model
from stylecap.config import TrainingConfig
from stylecap.data.synthetic.scenes import BACKGROUNDS, COLORS, SHAPES
from stylecap.errors import ConfigError, DataError
from stylecap.recipes.captioning.domains import Domain, Sentence
from stylecap.recipes.captioning.fluent.styles import pretraining
from stylecap.recipes.captioning.fluent.styles.rows import RowBuilder
from stylecap.recipes.captioning.fluent.styles.style_model import StyleModel
from stylecap.serving.batcher import RequestBatcher
from stylecap.serving.middleware import AccessPolicy
from stylecap.serving.model_manager import ModelManager
from stylecap.serving.routes import create_app
from stylecap.text.special_tokens import PAD_ID
from stylecap.tracking.registry import _load_pyfunc
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

OPENINGS = {
    "tale": ["Long ago there lived", "Once there slept", "Long ago there slept"],
    "advert": ["Come and see", "Say hello to", "Come and meet"],
}
SCENES = [
    f"the {color} {shape} on the {background}."
    for color, shape, background in product(COLORS, SHAPES, BACKGROUNDS)
]
PLAIN_CAPTIONS = [scene.replace("the", "A", 1) for scene in SCENES]


def generate_sentences(voice, seed):
    random = Random(seed)
    return [f"{random.choice(OPENINGS[voice])} {scene}" for scene in SCENES]


def build_voice(name):
    sentences = [Sentence(text, []) for text in generate_sentences(name, 0)]
    rewrites = [
        pretraining.Rewrite(plain, text, {name: strength})
        for seed, strength in enumerate([1, 1, 2])
        for plain, text in zip(PLAIN_CAPTIONS, generate_sentences(name, seed), strict=True)
    ]
    return pretraining.Voice(Domain(name, sentences, sentences[:2]), name, rewrites)


def compute_voice_rate(captions, voice):
    return mean(caption.startswith(tuple(OPENINGS[voice])) for caption in captions)


@pytest.fixture(scope="module")
def model_directory(fluent_model_directory, build_fluent_settings, tmp_path_factory):
    """A model whose rewriter knows both voices, and whose only style is `tale`."""
    directory, runner = tmp_path_factory.mktemp("styles"), CheckpointingRunner(LocalExecutor())
    words = " ".join(opening for openings in OPENINGS.values() for opening in openings).split()
    language_model = save_language_model(directory / "lm", extra_words=words)
    voices = list(map(build_voice, OPENINGS))
    shared = StyleModel.from_pretrained(str(language_model), "en")
    shared = pretraining.train_shared_norms(shared, voices, runner)
    gain_config = build_fluent_settings({}).captioning.decoder
    offsets = pretraining.train_voice_gains(shared, voices, gain_config, runner)
    config = TrainingConfig(learning_rate=0.01, batch=4, micro_batches=1)
    rewriter = pretraining.train_rewriter(shared, voices, offsets, config, 16, 20, runner)
    model = replace(load_captioner(fluent_model_directory), sample_captions=PLAIN_CAPTIONS[::7])
    model = pretraining.replace_style_model(model, rewriter, voices, offsets, {"tale": "tale"})
    save_model(model, directory / "model")
    return directory / "model"


@pytest.fixture(scope="module")
def captioner(model_directory):
    return stylecap.load(model_directory, precision="fp32")


@pytest.fixture
def corpus_path(tmp_path):
    sentences = generate_sentences("advert", 7)
    sentences[::9] = [text.replace(".", " with Okonkwo in 1987.") for text in sentences[::9]]
    (path := tmp_path / "shop.txt").write_text("\n".join(sentences))
    return path


def test_added_style_learns_its_voice_and_changes_no_other_caption(
    model_directory, captioner, corpus_path, run_cli, tmp_path
):
    result = run_cli(
        "add-style", model_directory, "--styles", corpus_path, "--out", tmp_path / "new"
    )

    assert "→" in result.stderr and "did not take" not in result.stderr
    updated = stylecap.load(tmp_path / "new", precision="fp32")
    captions = updated.restyle(PLAIN_CAPTIONS, "shop")
    assert compute_voice_rate(captions, "advert") >= 0.9
    assert mean(map(str.endswith, captions, SCENES)) >= 0.9
    assert updated.restyle(PLAIN_CAPTIONS, "tale") == captioner.restyle(PLAIN_CAPTIONS, "tale")
    style_file = (tmp_path / "new/styles/shop.safetensors").read_bytes()
    assert not any(word in style_file for word in (b"Okonkwo", b"hello", b"square"))


def test_names_numbers_and_repeated_nouns_have_no_labels(captioner):
    tokenizer = captioner.artifact.tokenizer
    builder = RowBuilder(captioner.artifact.decoder, tokenizer)
    examples = builder.encode_corpus(["We paid Okonkwo 40 for the divorce quickly."] * 3)
    texts = [
        " ".join(tokenizer.decode([label for label in example.labels if label != PAD_ID]).split())
        for example in examples
    ]
    assert texts == [*["We paid for the divorce quickly."] * 2, "We paid for the quickly."]


def test_lambda_changes_the_gains_on_deepspeed_as_it_does_locally(
    model_directory, corpus_path, tmp_path
):
    def train_offsets(name, **settings):
        settings |= {"styles": [corpus_path], "out": tmp_path / name, "precision": "fp32"}
        return load_captioner(stylecap.add_style(model_directory, **settings)).styles[0].offsets

    low_lambda, high_lambda = train_offsets("low", lambda_=0), train_offsets("high", lambda_=0.9)
    # Another validation interval makes a new stage, which this run cannot reuse.
    distributed = train_offsets("ray", lambda_=0.9, workers=1, decoder={"validate_every": 77})

    torch.testing.assert_close(distributed, high_lambda, atol=1e-3, rtol=0)
    assert (
        max(float((low_lambda[name] - high_lambda[name]).abs().max()) for name in low_lambda) > 0.02
    )


def test_caption_depends_on_its_seed_and_not_on_its_batch(captioner, two_threads):
    captions = captioner.restyle(PLAIN_CAPTIONS[:12], "tale")

    assert compute_voice_rate(captions, "tale") >= 0.9
    assert captions == [captioner.restyle(plain, "tale")[0] for plain in PLAIN_CAPTIONS[:12]]
    assert captions != captioner.restyle(PLAIN_CAPTIONS[:12], "tale", seed=1)
    (caption,) = captioner.restyle(PLAIN_CAPTIONS[0], "tale", candidates=2)
    assert caption == captions[0] == caption.candidates[0] and len(set(caption.candidates)) == 2


def test_saturation_and_fallback_are_reported(captioner):
    strongest, saturated = captioner.restyle(PLAIN_CAPTIONS[0], ["tale:2", "tale:4"])
    (fallback,) = captioner.restyle("Elephants.", "tale")

    assert saturated == strongest and not strongest.warnings
    assert "saturates at 2" in saturated.warnings[0]
    assert captioner.restyle("Elephants and damn lions.", "tale") == ["Elephants and lions."]
    assert fallback == "Elephants." and "plain caption" in fallback.warnings[0]


def test_image_is_restyled_from_its_plain_caption(captioner, test_images):
    plain, styled = captioner.caption(test_images[0], "all")
    assert [styled] == captioner.restyle(plain, "tale") and styled.confidence == plain.confidence


def test_style_of_an_untrained_language_model_is_reported_as_ineffective(
    build_fluent_settings, corpus_path, stylecap_logs
):
    settings = {"styles": [corpus_path], "description": "an advert", "base.steps": 1}
    directory = stylecap.train(build_fluent_settings(settings))
    assert "'shop' did not take" in stylecap_logs.text
    assert load_captioner(directory).styles[0].description == "an advert"


def test_format_1_style_is_migrated_from_its_phrases(model_directory, tmp_path):
    path = Path(__file__).parents[2] / "fixtures/format_1/legends.safetensors"
    content = path.read_bytes()

    directory = stylecap.add_style(model_directory, styles=[path], out=tmp_path / "model")

    assert (
        compute_voice_rate(stylecap.load(directory).restyle(PLAIN_CAPTIONS, "legends"), "tale")
        > 0.5
    )
    assert b"motifs" not in (directory / "styles/legends.safetensors").read_bytes()
    assert path.read_bytes() == content


def test_invalid_restyle_arguments_are_rejected(captioner, extract_tiny_model):
    with pytest.raises(DataError, match="the limit is 500"):
        captioner.restyle("A dog. " * 100, "tale")
    with pytest.raises(ConfigError, match="images only"):
        captioner.restyle("A dog.", "tale", context="Lisbon")
    with pytest.raises(ConfigError, match="vision-language model"):
        stylecap.load(extract_tiny_model("small")).restyle("A dog.", "fairy_tales")


def test_command_endpoint_and_pyfunc_return_equal_captions(
    model_directory, captioner, run_cli, tmp_path, monkeypatch
):
    lines = [PLAIN_CAPTIONS[0], "", PLAIN_CAPTIONS[9]]
    expected = captioner.restyle(lines, "tale", seed=3)
    (path := tmp_path / "captions.txt").write_text("\n".join(lines), "utf-16")
    arguments = "restyle", path, "--model", model_directory, "--style", "tale", "--seed", 3

    assert expected[1] == "" and run_cli(*arguments).stdout.splitlines() == expected
    first_line = run_cli(*arguments, "--format", "jsonl").stdout.splitlines()[0]
    assert json.loads(first_line) == {"text": lines[0], "style": "tale", "caption": expected[0]}

    frame = pd.DataFrame({"text": lines, "style": "tale"})
    assert _load_pyfunc(model_directory).predict(frame, {"seed": 3})["caption"].tolist() == expected

    async def generate_without_batching(batcher, captioner, pairs):
        return captioner.generate(pairs)

    monkeypatch.setattr(RequestBatcher, "generate_captions", generate_without_batching)
    (model_manager := ModelManager()).update_models({"fluent": str(model_directory)})
    transport = httpx2.ASGITransport(create_app(model_manager, AccessPolicy(), "replica"))
    client = httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1")
    request = client.post("/v1/restyle", json={"captions": lines, "style": "tale", "seed": 3})
    assert [entry["caption"] for entry in asyncio.run(request).json()["captions"]] == expected
