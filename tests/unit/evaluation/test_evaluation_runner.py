"""Scoring of results files, through `stylecap.evaluate` and the command line."""

import inspect
import json

import pytest

import stylecap
from stylecap.cli.evaluate import evaluate
from stylecap.config.evaluation import EvaluationConfig
from stylecap.errors import ConfigError, DataError

REFERENCES = ["A dog runs on the grass.", "A cat sleeps on the sofa.", "A man rides the bike."]
UNRELATED_CAPTIONS = ["Kings eat soup."] * len(REFERENCES)


def write_captions(path, captions, **fields):
    records = [
        {"image": f"{index}.jpg", "caption": caption, **fields}
        for index, caption in enumerate(captions)
    ]
    path.write_text(json.dumps(records))
    return path


@pytest.fixture
def options(tmp_path):
    """Options for results that equal the references."""
    return {
        "captions": write_captions(tmp_path / "references.json", REFERENCES),
        "results": write_captions(tmp_path / "results.json", REFERENCES),
        "java": False,
    }


def test_config_has_one_documented_field_per_flag():
    flags = inspect.signature(evaluate).parameters.keys() - {"as_json"}
    assert EvaluationConfig.model_fields.keys() == flags
    assert all(field.description for field in EvaluationConfig.model_fields.values())


def test_api_returns_command_json_and_prints_nothing(run_cli, options, capsys):
    scores = stylecap.evaluate(**options)
    assert capsys.readouterr().out == ""
    assert scores["plain"]["bleu_4"] == pytest.approx(1)
    flags = "--captions", options["captions"], "--results", options["results"], "--no-java"
    assert scores == json.loads(run_cli("evaluate", *flags, "--json").stdout)


def test_difference_is_results_minus_baseline(options, tmp_path):
    worse_results = write_captions(tmp_path / "worse.json", UNRELATED_CAPTIONS)
    scores = stylecap.evaluate(**options, against=worse_results)
    assert scores["plain"]["against"]["cs"] == {"lead": 1, "interval": [1, 1]}

    scores = stylecap.evaluate(**options | {"results": worse_results}, against=options["results"])
    assert scores["plain"]["against"]["cs"] == {"lead": -1, "interval": [-1, -1]}


def test_baseline_without_common_style_is_rejected(options, tmp_path):
    baseline_path = write_captions(tmp_path / "humor.json", REFERENCES, style="humor")
    with pytest.raises(DataError, match=r"none of the scored styles \(plain\)"):
        stylecap.evaluate(**options, against=baseline_path)


def test_output_files_are_written_and_replaced_by_later_run(options, tmp_path):
    scores_path, report_path = tmp_path / "scores.jsonl", tmp_path / "report.html"
    stylecap.evaluate(**options, per_photo=scores_path, report=report_path)
    write_captions(options["results"], [REFERENCES[0], "<b>Kings</b>", "Soup"])
    stylecap.evaluate(**options, per_photo=scores_path, report=report_path)

    records = [json.loads(line) for line in scores_path.read_text().splitlines()]
    assert [record["image"] for record in records] == ["0.jpg", "1.jpg", "2.jpg"]
    assert [record["rouge_l"] for record in records] == [1, 0, 0]
    assert "&lt;b&gt;Kings" in report_path.read_text("utf-8")


def test_results_with_missing_images_are_rejected(run_cli, synthetic_dataset, tmp_path):
    results_path = tmp_path / "results.json"
    results_path.write_text('[{"image_id": "test-000", "caption": "A."}]')
    references_path = synthetic_dataset.directory / "test.en.txt"
    run = run_cli("evaluate", "--captions", references_path, "--results", results_path)
    assert run.returncode == 2 and "39 of the 40" in run.stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("results", "`captions` is required"),
        ("captions", "either `images`, for a model to caption, or `results`"),
        ("captions model results", "`model` and `results` are mutually exclusive"),
        ("model source", "add `target`"),
        ("source target", "add `model`"),
        ("model source target captions", "`captions` applies to captions"),
        ("model source target report", "`report` applies to captions"),
        ("captions results per_photo report", "`per_photo` and `report` are both"),
        ("captions results reprot", "unknown setting 'reprot'"),
        ("captions results java", "invalid value 'missing' for `java`"),
    ],
)
def test_invalid_options_raise_config_error(keys, message):
    with pytest.raises(ConfigError, match=message):
        stylecap.evaluate(**dict.fromkeys(keys.split(), "missing"))


def test_list_options_accept_single_value(tmp_path):
    config = EvaluationConfig(captions="a.txt", images="images", style="humor", styles=tmp_path)
    assert (config.style, config.styles) == (("humor",), (tmp_path,))
