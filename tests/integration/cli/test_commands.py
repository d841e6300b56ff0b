"""The commands that train a model or need a new process."""

import re
import subprocess
import sys


def test_demo_prints_correct_plain_captions(
    run_cli, small_model_directory, extract_facts, expected_facts
):
    """The fixture `small_model_directory` has trained the same stages, which the demo reuses."""
    output = run_cli("demo", "--workers", 0).stdout
    captions = re.findall(r"^  plain +(.*)", output, re.MULTILINE)
    pairs = zip(captions, expected_facts, strict=False)
    assert sum(extract_facts(caption) == expected for caption, expected in pairs) >= 3


def test_output_is_utf_8_under_a_legacy_code_page(synthetic_dataset, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    path = synthetic_dataset.directory / "train.zh.txt"
    output = subprocess.check_output([sys.executable, "-m", "stylecap", "inspect", path])
    assert "色" in output.decode()


def test_missing_input_is_reported_before_ray_starts(run_cli, tmp_path):
    inputs = "--images", "nowhere", "--captions", "none.txt"
    result = run_cli("train", "dln", "--out", tmp_path / "model", *inputs)
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot read none.txt" in result.stderr and "Ray" not in result.stderr
