"""The functions of the public Python API. No model is trained."""

import json
import shutil

import pytest

import stylecap
from stylecap.errors import ConfigError
from stylecap.io.starter import STARTER_DIRECTORY


def test_evaluate_returns_what_the_command_prints(run_cli, tmp_path):
    records = [
        {"image": "0.jpg", "caption": "A dog runs on the beach."},
        {"image": "1.jpg", "caption": "Two girls play in a park."},
    ]
    (path := tmp_path / "captions.json").write_text(json.dumps(records))
    scores = stylecap.evaluate(captions=path, results=str(path), java=False)
    result = run_cli("evaluate", "--captions", path, "--results", path, "--no-java", "--json")
    assert scores == json.loads(result.stdout)
    assert scores["plain"]["bleu_4"] == pytest.approx(1)


def test_evaluate_rejects_an_unknown_option():
    with pytest.raises(ConfigError, match="reslts"):
        stylecap.evaluate(captions="captions.json", reslts="results.json")


def test_add_style_to_the_starter_writes_to_a_copy(monkeypatch, tmp_path):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    monkeypatch.setattr("stylecap.api.train", lambda settings: (settings.model, settings.out))
    starter_copy = tmp_path / "models" / "starter-fluent"
    assert stylecap.add_style(styles=["blog.txt"]) == (STARTER_DIRECTORY, starter_copy)
    shutil.copytree(STARTER_DIRECTORY, starter_copy)
    assert stylecap.add_style(styles=["blog.txt"]) == (starter_copy, starter_copy)


def test_model_uri_is_not_changed_in_place():
    with pytest.raises(ConfigError, match="`out`"):
        stylecap.add_style("models:/captioner@champion", styles=["blog.txt"])
    with pytest.raises(ConfigError, match="cannot be changed in place"):
        stylecap.remove_style("models:/captioner@champion", "humor")


def test_remove_style_deletes_only_an_existing_style(run_cli, extract_tiny_model):
    model = extract_tiny_model("small")
    with pytest.raises(ConfigError, match=r"no style 'humor'\. Its styles are: fairy_tales"):
        stylecap.remove_style(model, "humor")
    assert run_cli("styles", model).stdout.startswith("fairy_tales  ")
    assert run_cli("remove-style", model, "fairy_tales").returncode == 0
    result = run_cli("styles", model)
    assert (result.returncode, result.stdout) == (0, "")
