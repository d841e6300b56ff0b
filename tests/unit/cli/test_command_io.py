"""Reader flags, output path checks and terminal escaping in the commands."""

import io
import json
import sys
from types import SimpleNamespace

import pytest

from stylecap.artifacts import serialization
from stylecap.inference import translator

ESCAPE_SEQUENCE = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def evaluate_arguments(tmp_path):
    records = [
        {"image": f"{index}.jpg", "caption": f"A dog runs {index} miles."} for index in (0, 1)
    ]
    for name in ("references", "results", "baseline"):
        (tmp_path / f"{name}.json").write_text(json.dumps(records))
    (tmp_path / "split.txt").write_text("0.jpg\n1.jpg\n")
    return [
        *("evaluate", "--no-java", "--captions", tmp_path / "references.json"),
        *("--results", tmp_path / "results.json", "--against", tmp_path / "baseline.json"),
        *("--split", tmp_path / "split.txt"),
    ]


@pytest.fixture
def copying_translator(monkeypatch):
    """Replace the model by an en-de translator that returns its input."""
    stub = SimpleNamespace(languages=("en", "de"), stream=lambda lines, window_size: lines)
    artifact = SimpleNamespace(with_generation_config=lambda: None)
    monkeypatch.setattr(serialization, "load_translator", lambda directory: artifact)
    monkeypatch.setattr(translator, "Translator", lambda *arguments: stub)


@pytest.mark.parametrize("flag", ["--report", "--per-photo"])
@pytest.mark.parametrize("name", ["references.json", "results.json", "baseline.json", "split.txt"])
def test_evaluate_does_not_overwrite_inputs(run_cli, evaluate_arguments, tmp_path, flag, name):
    expected = (tmp_path / name).read_bytes()
    result = run_cli(*evaluate_arguments, flag, tmp_path / name)
    assert result.returncode == 2 and "one of the inputs" in result.stderr
    assert (tmp_path / name).read_bytes() == expected


def test_evaluate_rejects_one_path_for_both_outputs(run_cli, evaluate_arguments, tmp_path):
    result = run_cli(
        *evaluate_arguments, "--report", tmp_path / "out", "--per-photo", tmp_path / "out"
    )
    assert result.returncode == 2 and not (tmp_path / "out").exists()


def test_evaluate_escapes_control_characters_and_keeps_json_values(run_cli, tmp_path):
    style = f"bold{ESCAPE_SEQUENCE}"
    records = [{"image": "0.jpg", "style": style, "caption": "A dog runs."}]
    (path := tmp_path / "results.json").write_text(json.dumps(records))
    arguments = "evaluate", "--no-java", "--captions", path, "--results", path
    table, as_json = run_cli(*arguments).stdout, run_cli(*arguments, "--json").stdout
    assert r"bold\u001b]0" in table and set("\x1b\x07\x9b").isdisjoint(table + as_json)
    assert list(json.loads(as_json)) == [style]


def test_errors_and_log_lines_escape_control_characters(run_cli, evaluate_arguments, tmp_path):
    path = tmp_path / f"{ESCAPE_SEQUENCE}.txt"
    error = run_cli("inspect", path).stderr
    path.write_text("0.jpg\tA dog runs.\n1.jpg\t...\n")
    log = run_cli(*evaluate_arguments, "--plain", path).stderr
    assert "does not exist" in error and "empty caption: 1" in log
    assert "\x1b" not in error + log and r"\u001b" in error and r"\u001b" in log


@pytest.mark.parametrize("is_terminal", [False, True])
def test_translate_escapes_only_on_a_terminal(
    run_cli, copying_translator, monkeypatch, tmp_path, is_terminal
):
    (path := tmp_path / "input.txt").write_text("a\x1b[2Jb\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    expected = "a\\u001b[2Jb\n" if is_terminal else "a\x1b[2Jb\n"
    assert run_cli("translate", path, "--model", tmp_path).stdout == expected


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        ("Mały\r\n\r\nżółw", "cp1250", []),
        ("Mały\n\nżółw\n", "utf-16", []),
        ("id,body\n1,Mały\n2,\n3,żółw\n", "cp1250", ["--text-column", "body"]),
    ],
)
def test_translate_decodes_standard_input(
    run_cli, copying_translator, monkeypatch, tmp_path, text, encoding, flags
):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
    result = run_cli("translate", "--model", tmp_path, "--encoding", encoding, *flags)
    assert result.stdout == "Mały\n\nżółw\n"


def test_evaluate_rejects_swapped_files(run_cli, copying_translator, tmp_path):
    (english := tmp_path / "a").write_text("The train leaves at noon.\nWe are very tired.\n")
    (german := tmp_path / "b").write_text("Der Zug geht um zehn Uhr.\nWir sind sehr schnell.\n")
    result = run_cli("evaluate", "--model", tmp_path, "--source", german, "--target", english)
    assert result.returncode == 2 and "languages are swapped" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        *("inspect x", "evaluate", "translate --model x", "add-style"),
        *(f"{verb} {kind}" for verb in ("train", "sweep") for kind in ("dln", "nmt", "pivot")),
    ],
)
def test_unknown_encoding_is_rejected_by_every_command(run_cli, command):
    result = run_cli(*command.split(), "--text-column", "body", "--encoding", "klingon")
    assert result.returncode == 2 and "unknown --encoding 'klingon'" in result.stderr


def test_inspect_applies_reader_flags_and_reports_skips(run_cli, tmp_path):
    text = "image,caption,alt\na.jpg,A boy.,Mały chłopiec\nb.jpg,A dog.,\n"
    (path := tmp_path / "captions.csv").write_bytes(text.encode("cp1250"))
    arguments = "inspect", path, "--encoding", "cp1250", "--text-column", "alt"
    inspection = json.loads(run_cli(*arguments, "--json").stdout)
    assert inspection["records"] == [{"image": "a.jpg", "caption": "Mały chłopiec"}]
    assert inspection["dropped"] == {"empty caption": 1}
    assert "dropped: 1 empty caption" in run_cli(*arguments).stdout
