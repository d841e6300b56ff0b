"""Translators trained on the synthetic dataset."""

import io
import json
import re
from dataclasses import replace
from random import Random
from statistics import mean

import pytest
import torch

import stylecap
from stylecap.data.synthetic.scenes import Scene
from stylecap.data.synthetic.text import generate_captions
from stylecap.inference.translator import Translator

OVERRIDES = {
    "small": {},
    "base": {
        "preset": "base",
        "translator": {"width": 64, "layers": 2, "batch": 160, "learning_rate": 1e-2},
    },
    "paper": {"preset": "paper"},
    "sampled": {"preset": "paper", "translator": {"sampled_softmax": 8, "optimizer": "row_adam"}},
}


@pytest.fixture(scope="module")
def unseen_pairs(synthetic_dataset):
    random, training_text = Random(7), synthetic_dataset.get_pairs_path("zh").read_text("utf-8")
    pairs = [random.choice(generate_captions(Scene.sample_random(random))) for _ in range(60)]
    return [(chinese, english) for english, chinese in pairs if chinese not in training_text]


@pytest.fixture(scope="module")
def model_directory(build_nmt_settings):
    return stylecap.train(build_nmt_settings())


@pytest.fixture(scope="module")
def translator(model_directory):
    return stylecap.load(model_directory, precision="fp32")


def compute_exact_match_rate(translator, pairs):
    translations = translator.translate(source for source, _ in pairs)
    return mean(text == target for text, (_, target) in zip(translations, pairs, strict=True))


@pytest.mark.parametrize("variant", OVERRIDES)
def test_each_preset_learns_to_translate(build_nmt_settings, unseen_pairs, variant):
    translator = stylecap.load(stylecap.train(build_nmt_settings(OVERRIDES[variant])))
    assert compute_exact_match_rate(translator, unseen_pairs) >= 0.9


def test_shortlist_includes_rare_words_predicted_from_the_source(build_nmt_settings, unseen_pairs):
    artifact = stylecap.load(stylecap.train(build_nmt_settings(OVERRIDES["paper"]))).artifact
    translator = Translator(artifact.with_generation_config(shortlist_size=10), "fp32")
    assert translator._decoder.vocabulary_size < len(artifact.target_tokenizer) - 6
    assert compute_exact_match_rate(translator, unseen_pairs) >= 0.9
    sources = [source for source, _ in unseen_pairs]
    assert translator.translate(sources)[:4] == [
        translator.translate(line)[0] for line in sources[:4]
    ]


def test_fp32_translation_is_independent_of_its_batch(translator, unseen_pairs):
    lines = [source[: 4 + index] for index, (source, _) in enumerate(unseen_pairs[:16])]
    assert translator.translate(lines) == [translator.translate(line)[0] for line in lines]


def test_long_line_is_translated_sentence_by_sentence(translator, unseen_pairs):
    sources = [source for source, _ in unseen_pairs[:20]]
    assert translator.translate("".join(sources)) == [" ".join(translator.translate(sources))]


def test_every_segment_of_an_overlong_sentence_is_translated(
    translator, unseen_pairs, stylecap_logs
):
    """Only the last of 60 clauses has the color purple, so the output must reach it."""
    clauses = [source for source, target in unseen_pairs if "purple" not in target]
    last_clause = next(source for source, target in unseen_pairs if "purple" in target)
    line = "".join([*(clauses * 4)[:59], last_clause]).replace("。", "，")
    artifact = replace(translator.artifact, max_length=14)
    (translation,) = Translator(artifact, "fp32").translate(line)
    segment_count = int(re.search(r"in (\d+) segments", stylecap_logs.text)[1])
    assert translation.count(".") == segment_count >= 30
    assert "purple" in translation[-80:]


def test_untrained_translator_outputs_one_nonempty_line(translator, stylecap_logs):
    torch.manual_seed(0)
    weights = {
        name: torch.randn_like(tensor) for name, tensor in translator.artifact.weights.items()
    }
    (text,) = Translator(replace(translator.artifact, weights=weights)).translate("红色")
    assert text and len(text.splitlines()) == 1 and "<s>" not in text
    assert "Stopped" in stylecap_logs.text


def test_multithreaded_batches_keep_their_order(translator, unseen_pairs, two_threads, monkeypatch):
    lines = [source for source, _ in unseen_pairs]
    expected = translator.translate(lines)
    monkeypatch.setattr("stylecap.inference.translator.MAX_BATCH_TOKENS", 60)
    assert translator.translate(lines) == expected and torch.get_num_threads() == 2


def test_translate_command_prints_one_line_per_input_line(
    run_cli, model_directory, unseen_pairs, monkeypatch
):
    (first_source, first_target), (second_source, second_target) = unseen_pairs[:2]
    text = f"{first_source}\r\n\n \n{second_source[:3]}\u2028\r{second_source[3:]}"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    output = run_cli("translate", "--model", model_directory).stdout
    assert output == f"{first_target}\n\n\n{second_target}\n"


def test_evaluate_command_reports_scores_with_signatures(
    run_cli, model_directory, unseen_pairs, tmp_path
):
    for name, lines in zip(("zh", "en"), zip(*unseen_pairs, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    files = "--source", tmp_path / "zh", "--target", tmp_path / "en"
    scores = json.loads(run_cli("evaluate", "--model", model_directory, *files, "--json").stdout)
    assert scores["bleu"] > 90 and scores["chrf"] > 90 and "tok:13a" in scores["bleu_signature"]
    assert 1 < scores["perplexity"] < 1.3 and scores["token_accuracy"] > 0.95


def test_invalid_input_is_rejected_before_training(
    run_cli, model_directory, synthetic_dataset, test_images, tmp_path
):
    english_path, chinese_path = map(synthetic_dataset.get_pairs_path, ("en", "zh"))
    result = run_cli(
        "train",
        "nmt",
        "--source",
        english_path,
        "--target",
        chinese_path,
        "--out",
        tmp_path / "out",
    )
    assert result.returncode == 2 and "swap the files" in result.stderr
    assert "requires unsharded matrices" in run_cli("train", "nmt", "--set", "zero=2").stderr
    assert (
        "is a translator" in run_cli("caption", test_images[0], "--model", model_directory).stderr
    )
