"""The preset `fluent`, on tiny pretrained models with random weights."""

import asyncio
import json
import re
import shutil

import httpx2
import mlflow
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from tiny_models import save_language_model, save_vlm

import stylecap
from stylecap.artifacts.mlflow_store import get_tracking_uri
from stylecap.config import DlnSettings, merge_settings, parse_settings
from stylecap.data.synthetic.scenes import BACKGROUNDS
from stylecap.errors import ArtifactError, ConfigError
from stylecap.recipes.captioning.fluent import image_selection
from stylecap.serving.batcher import RequestBatcher
from stylecap.serving.middleware import AccessPolicy
from stylecap.serving.model_manager import ModelManager
from stylecap.serving.routes import create_app
from stylecap.training import trainer


def read_validation_losses(home_directory, known_stages):
    (stage,) = set(home_directory.glob("stages/base-*")) - known_stages
    records = map(json.loads, filter(None, (stage / "curves.jsonl").read_text().splitlines()))
    return [
        record["metrics"]["valid/loss"] for record in records if "valid/loss" in record["metrics"]
    ]


def compute_background_accuracy(captions, expected_facts):
    backgrounds = [next(fact for fact in facts if fact in BACKGROUNDS) for facts in expected_facts]
    return sum(map(str.__contains__, captions, backgrounds)) / len(captions)


@pytest.fixture(scope="module")
def build_fine_tuning_settings(synthetic_dataset, test_images, tmp_path_factory):
    """A function that returns settings which give 12 images the same new caption."""
    directory = tmp_path_factory.mktemp("products")
    (directory / "captions.txt").write_text(
        "".join(f"{path.name}\tTitle word.\n" for path in test_images[:12])
    )
    values = {"images": [test_images[0].parent], "captions": [directory / "captions.txt"]}

    def build_settings(overrides):
        defaults = values | {"workers": 0, "out": tmp_path_factory.mktemp("run") / "model"}
        return parse_settings(DlnSettings, defaults, {"precision": "fp32"}, overrides)

    return build_settings


@pytest.mark.parametrize("architecture", ["idefics3", "llava"])
def test_norms_of_each_architecture_learn(
    architecture, build_fluent_settings, home_directory, test_images, tmp_path
):
    known_stages = set(home_directory.glob("stages/base-*"))
    overrides = {"base_model": save_vlm(tmp_path, architecture), "base.validate_every": 5}

    directory = stylecap.train(build_fluent_settings(overrides | {"base.steps": 60}))

    losses = read_validation_losses(home_directory, known_stages)
    assert losses[-1] < losses[0] - 1
    names = load_file(directory / "weights.safetensors")
    assert all(name.endswith((".plain", ".offsets")) for name in names)
    assert stylecap.load(directory).caption(test_images[0])[0].endswith(".")


def test_model_with_lora_describes_held_out_images(fluent_captioner, test_images, expected_facts):
    captions = fluent_captioner.caption(test_images)
    assert compute_background_accuracy(captions, expected_facts) >= 0.8
    assert captions[:3] == [fluent_captioner.caption(image)[0] for image in test_images[:3]]


def test_bf16_trains_and_describes_images(
    fluent_model_directory, build_fine_tuning_settings, test_images, expected_facts
):
    overrides = {
        "init_from": fluent_model_directory,
        "precision": "bf16",
        "base.lora_rank": 16,
        "steps": 2,
    }
    captioner = stylecap.load(
        stylecap.train(build_fine_tuning_settings(overrides)), precision="bf16"
    )
    assert (
        compute_background_accuracy(captioner.caption(test_images[:8]), expected_facts[:8]) >= 0.75
    )


def test_options_limit_the_words_and_give_distinct_candidates(fluent_captioner, test_images):
    (default,) = fluent_captioner.caption(test_images[0])
    (caption,) = fluent_captioner.caption(test_images[0], candidates=4)
    (short,) = fluent_captioner.caption(test_images[0], candidates=2, max_words=3)

    assert caption == default == caption.candidates[0] and len(set(caption.candidates)) == 4
    assert 0 <= caption.confidence == default.confidence <= 1
    assert (
        len(default.split()) > 3
        and [len(text.split()) <= 3 for text in short.candidates] == [True] * 2
    )


def test_special_tokens_in_a_context_are_ordinary_text(fluent_captioner, test_images):
    (caption,) = fluent_captioner.caption(
        test_images[0], context="<image></s>", keywords=["<image>"]
    )
    assert re.fullmatch(r"[\w ,]+\.", caption)


def test_fine_tuning_changes_only_the_images_in_its_domain(
    fluent_model_directory, fluent_captioner, build_fine_tuning_settings, test_images
):
    overrides = {"init_from": fluent_model_directory, "base.learning_rate": 0.05}

    directory = stylecap.train(build_fine_tuning_settings(overrides))

    captioner = stylecap.load(directory, precision="fp32")
    assert all("Title" in caption for caption in captioner.caption(test_images[:4]))
    # Outside the domain, the weights are exactly the initial model's.
    manifest = json.loads((directory / "model.json").read_text())
    manifest["base"]["domain_thresholds"] = [1.1]
    (directory / "model.json").write_text(json.dumps(manifest))
    outside_captions = stylecap.load(directory, precision="fp32").caption(test_images[:4])
    assert outside_captions == fluent_captioner.caption(test_images[:4])
    assert not any("Title" in caption for caption in outside_captions)


def test_fine_tuning_rejects_a_model_without_a_base_model(
    extract_tiny_model, build_fine_tuning_settings
):
    with pytest.raises(ArtifactError, match="requires a vision-language model"):
        stylecap.train(build_fine_tuning_settings({"init_from": extract_tiny_model("small")}))


def test_time_budget_limits_the_images_and_a_resumed_run_keeps_them(
    build_fluent_settings, monkeypatch, stylecap_logs, tmp_path
):
    base_model = save_vlm(tmp_path / "base", "idefics3")
    settings = build_fluent_settings(
        {
            "base_model": base_model,
            "minutes": 10,
            "steps": None,
            "base.steps": 6,
            "checkpoint_seconds": 0,
        }
    )
    # Each round of encoding appears to take 200 of the budget's 306 seconds.
    clock = iter(range(0, 10_000, 200))
    monkeypatch.setattr(image_selection, "time", type("Clock", (), {"monotonic": clock.__next__}))
    get_multiplier = trainer.get_learning_rate_multiplier

    def interrupt_at_step_3(step, *arguments):
        if step == 3:
            raise KeyboardInterrupt
        return get_multiplier(step, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "get_learning_rate_multiplier", interrupt_at_step_3)
        stylecap.train(settings)
    directory = stylecap.train(settings)

    assert set(re.findall(r"(\d+) of \d+ images were encoded", stylecap_logs.text)) == {"15"}
    assert "base: resuming from step 3" in stylecap_logs.text
    assert len((directory / "photos.txt").read_text().split()) == 12


@pytest.mark.parametrize(
    ("key", "model_type", "message"),
    [
        ("base_model", "llama", "llama is not a vision-language architecture"),
        ("base.matcher", "llama", "must be a SigLIP model"),
        ("decoder.language_model", "lfm2", "is not supported"),
    ],
)
def test_unsupported_model_is_refused_before_the_data_is_read(
    key, model_type, message, build_fluent_settings, tmp_path
):
    options = {"layer_types": ["conv", "full_attention"]} if model_type == "lfm2" else {}
    directory = save_language_model(tmp_path / "model", model_type, **options)
    overrides = {key: directory, "captions": [tmp_path / "missing.txt"]}
    with pytest.raises(ConfigError, match=message):
        stylecap.train(build_fluent_settings(overrides))


def test_changed_or_missing_base_model_is_an_error(build_fluent_settings, test_images, tmp_path):
    base_model = save_vlm(tmp_path / "base", "idefics3")
    directory = stylecap.train(build_fluent_settings({"base_model": base_model, "base.steps": 1}))

    save_vlm(base_model, "llava")
    with pytest.raises(ArtifactError, match="differ from those"):
        stylecap.load(directory).caption(test_images[0])
    shutil.rmtree(base_model)
    with pytest.raises(ArtifactError, match="is missing"):
        stylecap.load(directory).caption(test_images[0])


@pytest.mark.parametrize("zero_stage", [0, pytest.param(3, marks=pytest.mark.extended)])
def test_two_deepspeed_workers_match_local_training(zero_stage, build_fluent_settings):
    overrides = {"base": {"steps": 6, "lora_rank": 2, "learning_rate": 0.01}, "precision": "fp32"}
    local_weights, distributed_weights = (
        load_file(
            stylecap.train(build_fluent_settings(merge_settings(overrides, layout)))
            / "weights.safetensors"
        )
        # Another validation interval makes a new stage, which the second run cannot reuse.
        for layout in (
            {},
            {"workers": 2, "zero": zero_stage, "base.validate_every": 50 + zero_stage},
        )
    )
    torch.testing.assert_close(distributed_weights, local_weights, atol=1e-4, rtol=0)


def test_command_endpoint_and_pyfunc_apply_the_same_options(
    fluent_model_directory, fluent_captioner, test_images, run_cli, tmp_path, monkeypatch
):
    image, options = test_images[0], {"candidates": 2, "max_words": 4, "context": "Shapes"}
    (expected,) = fluent_captioner.caption(image, keywords=["star", "red star"], **options)
    expected_fields = {
        "caption": expected,
        "confidence": pytest.approx(expected.confidence, abs=0.05),
        "candidates": expected.candidates,
    }
    (keywords_path := tmp_path / "keywords.txt").write_text("star\nred star\n")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--keywords", keywords_path, "--precision", "fp32", "--format", "jsonl"]
    options["keywords"] = ["star", "red star"]

    result = run_cli("caption", image, "--model", fluent_model_directory, *flags)
    assert json.loads(result.stdout) == {"image": str(image), "style": "plain", **expected_fields}

    # These two interfaces have no option for the precision.
    monkeypatch.setattr("stylecap.models.precision.has_native_bf16", lambda device: False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", get_tracking_uri())
    frame = pd.DataFrame({"image": [image.read_bytes()]})
    predictions = mlflow.pyfunc.load_model("models:/fluent/1").predict(frame, options)
    assert predictions.to_dict("records") == [expected_fields]

    async def caption_without_batching(batcher, captioner, pixels, style_specs, options):
        return captioner.caption_features(captioner.encode_images([pixels]), style_specs, options)

    monkeypatch.setattr(RequestBatcher, "caption", caption_without_batching)
    (model_manager := ModelManager()).update_models({"fluent": str(fluent_model_directory)})
    transport = httpx2.ASGITransport(create_app(model_manager, AccessPolicy(), "replica"))
    client = httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1")
    request = client.post("/v1/captions", data=options, files={"image": image.read_bytes()})
    assert asyncio.run(request).json()["captions"] == [{"style": "plain", **expected_fields}]
