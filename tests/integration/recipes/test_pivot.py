"""Both routes of `train pivot`, from Chinese captions to an English captioner."""

import json
import shutil
from pathlib import Path
from statistics import mean

import mlflow
import pytest
import torch
from safetensors.torch import load_file

import stylecap
from stylecap.artifacts.mlflow_store import get_tracking_uri
from stylecap.cli.train_pivot import apply_synthetic_defaults
from stylecap.config import PivotSettings, merge_settings, parse_settings
from stylecap.data.synthetic.text import CHINESE
from stylecap.errors import DataError, UserError
from stylecap.recipes.image_dataset import CaptionedImage, ImageDataset
from stylecap.recipes.pivot.caption_translation import CaptionTranslator
from stylecap.recipes.pivot.inputs import load_pivot_images, load_target_text
from stylecap.training.runner import CheckpointingRunner, LocalExecutor

GERMAN_TEMPLATE = "Es war einmal ein König, der hatte {} Töchter, und die jüngste war sehr schön.\n"


@pytest.fixture(scope="module")
def build_pivot_settings(home_directory, tmp_path_factory):
    """A function that returns settings for the synthetic dataset, with `workers=0`."""

    def build_settings(overrides=None):
        defaults = {"workers": 0, "out": tmp_path_factory.mktemp("run") / "model"}
        values = apply_synthetic_defaults(merge_settings(defaults, overrides or {}))
        return parse_settings(PivotSettings, values)

    return build_settings


@pytest.fixture(scope="module")
def pipeline_directory(build_pivot_settings):
    return stylecap.train(build_pivot_settings({"preset": "paper"}))


def find_stage_runs(model_directory):
    """Return the MLflow child runs of the run that wrote `model_directory`, by stage name."""
    client = mlflow.MlflowClient(get_tracking_uri())
    experiment_ids = [client.get_experiment_by_name("stylecap").experiment_id]
    (run,) = client.search_runs(experiment_ids, f"params.out = '{model_directory}'")
    children = client.search_runs(experiment_ids, f"tags.mlflow.parentRunId = '{run.info.run_id}'")
    return {child.info.run_name: child for child in children}


@pytest.mark.extended
def test_keyword_route_learns_grounded_english_captions_and_style_vocabulary(
    build_pivot_settings,
    synthetic_dataset,
    test_images,
    compute_exact_fact_rate,
    compute_style_rate,
):
    style_path = synthetic_dataset.directory / "styles/fairy_tales.txt"
    settings = build_pivot_settings({"styles": [style_path], "calibration.photos": 0})

    directory = stylecap.train(settings)

    captioner = stylecap.load(directory)
    # After so few steps, the offsets alone need a high strength to change the greedy output.
    plain, styled = (captioner.caption(test_images, spec) for spec in ("plain", "fairy_tales:3"))
    default_styled = stylecap.load(directory).caption(test_images, "fairy_tales")
    for captions in (plain, styled, default_styled):
        assert compute_exact_fact_rate(captions) > 0.7
    for captions in (styled, default_styled):
        assert compute_style_rate(captions, "fairy_tales") > 0.9
    assert compute_style_rate(plain, "fairy_tales", min_word_count=1) == 0


def test_joint_route_learns_grounded_captions_and_shows_their_pivot(
    run_cli, pipeline_directory, test_images, extract_facts, compute_grounding_rates
):
    flags = "--model", pipeline_directory, "--show-pivot", "--format", "jsonl"

    result = run_cli("caption", *test_images, *flags)

    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(rows) == len(test_images)
    rates = compute_grounding_rates([row["caption"] for row in rows])
    # The decoder reads only DINOv2's pooled vector, from which it does not learn the colors.
    assert rates["shapes"] > 0.9 and rates["background"] > 0.9
    matches_pivot = (
        all(CHINESE[word] in row["pivot"] for word in extract_facts(row["caption"])) for row in rows
    )
    assert mean(matches_pivot) > 0.9
    assert stylecap.load(pipeline_directory).language == "en"


def test_each_stage_is_a_child_run_and_the_connection_terms_decrease(pipeline_directory):
    runs = find_stage_runs(pipeline_directory)

    assert set(runs) == {"decoder", "nmt", "autoencoding", "joint"}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    client = mlflow.MlflowClient(get_tracking_uri())
    for term in ("pivot_term", "target_term"):
        history = client.get_metric_history(runs["joint"].info.run_id, f"joint/train/loss/{term}")
        history.sort(key=lambda metric: metric.step)
        assert history[-1].value < 0.8 * history[0].value


def test_pretrained_models_replace_their_stages(build_pivot_settings, pipeline_directory, tmp_path):
    pretrained = shutil.copytree(pipeline_directory, tmp_path / "pretrained")
    overrides = {
        "preset": "paper",
        "captioner": pretrained,
        "translator": pretrained / "translator",
        "autoencoder": pretrained,
        "steps": 2,
        "joint.pivot_term": False,
    }

    directory = stylecap.train(build_pivot_settings(overrides))

    assert set(find_stage_runs(directory)) == {"joint"}
    for subdirectory in ("", "translator", "autoencoder"):
        weights = load_file(directory / subdirectory / "weights.safetensors")
        expected = load_file(pipeline_directory / subdirectory / "weights.safetensors")
        torch.testing.assert_close(weights, expected, atol=1e-3, rtol=0)
    assert str(tmp_path) not in "".join(path.read_text() for path in directory.rglob("model.json"))


def test_hub_translator_translates_captions_into_its_supported_languages(tmp_path):
    model_name = Path("google-t5/t5-small")
    image = CaptionedImage("", tmp_path, ["A dog runs in the snow.", "A red ball."])
    translator = CaptionTranslator.from_path(model_name, ("en", "de"))

    dataset = translator.translate_dataset(
        ImageDataset([image]), CheckpointingRunner(LocalExecutor())
    )

    ((first_caption, second_caption),) = (image.captions for image in dataset.train)
    assert "Hund" in first_caption and "rot" in second_caption
    with pytest.raises(UserError, match="en-de, en-fr, en-ro"):
        CaptionTranslator.from_path(model_name, ("zh", "en"))


@pytest.mark.extended
def test_translator_suffices_without_pairs_or_text(
    build_pivot_settings, pipeline_directory, test_images, compute_grounding_rates
):
    overrides = dict.fromkeys(["source", "target", "text"])
    overrides |= {"styles": [], "steps": 100, "translator": pipeline_directory / "translator"}

    captioner = stylecap.load(stylecap.train(build_pivot_settings(overrides)))

    assert compute_grounding_rates(captioner.caption(test_images))["background"] > 0.9


def test_target_text_excludes_captions_of_the_training_images(
    build_pivot_settings, synthetic_dataset, tmp_path
):
    train_path = synthetic_dataset.directory / "train.en.txt"
    test_path = synthetic_dataset.directory / "test.en.txt"
    combined_path = tmp_path / "combined.txt"
    combined_path.write_text(train_path.read_text() + test_path.read_text())
    settings = build_pivot_settings()
    images = load_pivot_images(settings)

    expected = load_target_text(test_path, images, settings)
    assert load_target_text(combined_path, images, settings) == expected
    with pytest.raises(DataError, match="0 captions of other images"):
        load_target_text(train_path, images, settings)


def test_invalid_inputs_are_reported_before_training(run_cli, synthetic_dataset, tmp_path):
    style_path = tmp_path / "grimm.txt"
    style_path.write_text("".join(map(GERMAN_TEMPLATE.format, range(40))), "utf-8")
    directory = synthetic_dataset.directory
    chinese_path, english_path = map(synthetic_dataset.get_pairs_path, ("zh", "en"))
    image_flags = "--images", directory / "images", "--captions", directory / "train.zh.txt"
    pair_flags = "--source", chinese_path, "--target", english_path
    valid_flags = *pair_flags, "--text", english_path
    for flags, expected_message in [
        ((*valid_flags, "--styles", style_path), "'grimm' is in 'de'"),
        ((*pair_flags, "--text", chinese_path), "--text in 'en'"),
        (pair_flags, "and --text, or a --translator"),
        (("--translator", tmp_path / "none"), "--translator must be a translator's directory"),
        ((*valid_flags, "--preset", "paper", "--styles", style_path), "--styles is not used by"),
    ]:
        result = run_cli("train", "pivot", *image_flags, *flags, "--out", tmp_path / "out")
        assert result.returncode == 2 and expected_message in result.stderr
