"""The output formats and output files of `stylecap caption`, with a stub captioner."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from stylecap.errors import DataError
from stylecap.inference.batch_inference import CaptionJob, CaptionRecord


@pytest.fixture(autouse=True)
def stub_captioner(tmp_path, monkeypatch):
    """Ten files in `album/`, and a captioner for which the empty ones are unreadable."""

    def caption_images(job, paths):
        for path in paths:
            caption = f"A dog in {path.stem}."
            records = [CaptionRecord(spec, caption, "", 0.5) for spec in job.style_specs]
            yield records if path.read_bytes() else DataError(f"cannot read {path}.")

    captioner = SimpleNamespace(parse_style_specs=list, check_options=bool, warnings=[])
    monkeypatch.setattr(CaptionJob, "caption_images", caption_images)
    monkeypatch.setattr(CaptionJob, "load_captioner", lambda job: captioner)
    monkeypatch.chdir(tmp_path)
    Path("album").mkdir()
    for index in range(10):
        Path(f"album/{index}.jpg").write_bytes(b"\xff\xd8\xff")
    return captioner


def test_json_lines_have_warnings_only_if_the_captioner_has_any(run_cli, stub_captioner):
    command = "caption", "album/0.jpg", "--format", "jsonl"
    expected = {
        "image": "album/0.jpg",
        "style": "plain",
        "caption": "A dog in 0.",
        "confidence": 0.5,
    }
    assert json.loads(run_cli(*command).stdout) == expected
    stub_captioner.warnings = ["The filter is inactive."]
    assert json.loads(run_cli(*command).stdout) == expected | {"warnings": stub_captioner.warnings}


def test_json_lines_with_warnings_are_recognized_as_an_earlier_output(run_cli, stub_captioner):
    stub_captioner.warnings = ["The filter is inactive."]
    command = "caption", "album/0.jpg", "--format", "jsonl"
    Path("output").write_text(run_cli(*command).stdout)
    assert run_cli(*command, "--output", "output").returncode == 0


@pytest.mark.parametrize("source", ["album", "album/0.jpg"])
def test_command_replaces_its_earlier_output_in_any_format(run_cli, source):
    for output_format in ("text", "text", "jsonl", "coco", "text"):
        command = "caption", source, "--format", output_format
        assert run_cli(*command, "--output", "output").returncode == 0
        assert Path("output").read_text() == run_cli(*command).stdout


def test_image_that_is_not_an_input_is_not_overwritten(run_cli):
    assert run_cli("caption", "album/0.jpg", "--output", "album/1.jpg").returncode == 2
    assert Path("album/1.jpg").read_bytes() == b"\xff\xd8\xff"


@pytest.mark.parametrize("content", [b"one line", b"two\nlines\n", b"\xff\xd8\xff"])
def test_foreign_partial_file_is_not_overwritten(run_cli, content):
    Path("output.partial").write_bytes(content)
    assert "not a progress file" in run_cli("caption", "album", "--output", "output").stderr
    assert Path("output.partial").read_bytes() == content


@pytest.mark.parametrize("output_format", ["text", "jsonl", "coco"])
def test_previous_output_is_preserved_when_every_image_fails(run_cli, output_format):
    command = "caption", "album", "--format", output_format, "--output", "output"
    run_cli(*command)
    expected = Path("output").read_text()
    for path in Path("album").iterdir():
        path.write_bytes(b"")
    assert run_cli(*command).returncode == 2
    assert Path("output").read_text() == expected and not Path("output.partial").exists()


def test_skipped_files_are_reported(run_cli):
    Path("album/notes.txt").write_text("notes")
    result = run_cli("caption", "album", "--format", "coco")
    assert len(json.loads(result.stdout)) == 10 and "unsupported file type: 1" in result.stderr


def test_unwritable_home_directory_fails_only_commands_that_need_it(run_cli, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", "album/0.jpg/home")
    assert run_cli("caption", "album").returncode == 0
    assert run_cli("caption", "album/0.jpg", "--output", "caption.txt").returncode == 0
    for command in (["train", "nmt", "--workers", 0], ["caption", "album", "--output", "output"]):
        result = run_cli(*command)
        assert result.returncode == 2 and "STYLECAP_HOME" in result.stderr
