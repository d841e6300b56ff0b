"""Which files a command's output may replace."""

import os
from pathlib import Path

import pytest

import stylecap
from stylecap.errors import OutputError
from stylecap.io.outputs import check_output_path, open_output, record_output
from stylecap.io.starter import STARTER_DIRECTORY

TEMPLATE = Path(stylecap.__file__).parent / "evaluation/templates/report.html"
OUTPUTS = [
    ("captions", b"album/a.jpg\n  plain   A dog.\n  lyrics  A dog\n          runs\n"),
    ("captions", b'{"image": "a.jpg", "style": "plain", "caption": "A dog."}\n'),
    ("captions", b'[{"image_id": 1, "caption": "A dog."}, {"image_id": 2, "caption": "A cat."}]\n'),
    ("scores", b'{"image": "a.jpg", "image_id": 1, "style": "plain", "caption": "A", "cs": 1}\n'),
    ("report", TEMPLATE.read_bytes()),
]
FOREIGN_CONTENTS = [
    b"\xff\xd8\xff\xe0\x00\x10JFIF",
    b"Call the printer on Monday.\n",
    b"a.jpg\nb.jpg\n",
    b"a.jpg#0\tA dog runs.\n",
    b'{"image": "a.jpg", "caption": "A reference."}\n',
    b'[{"image_id": 1, "caption": "A dog."}, {"image_id": 1, "caption": "A puppy."}]\n',
    b'{"images": [], "annotations": []}',
    b"<!doctype html>\n<title>My page</title>\n",
    (STARTER_DIRECTORY / "model.json").read_bytes(),
]
KINDS = ["captions", "scores", "report"]


@pytest.mark.parametrize("kind", KINDS)
def test_only_output_of_the_same_kind_is_replaced(tmp_path, kind):
    output, accepted = tmp_path / "output", []
    for content in [content for _, content in OUTPUTS] + FOREIGN_CONTENTS:
        output.write_bytes(content)
        try:
            check_output_path(output, [], kind)
            accepted.append(content)
        except OutputError as error:
            assert str(output) in str(error)
    assert accepted == [content for output_kind, content in OUTPUTS if output_kind == kind]


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_input_is_rejected_under_any_name(tmp_path, create_link):
    (source := tmp_path / "results.jsonl").write_bytes(OUTPUTS[1][1])
    create_link(source, alias := tmp_path / "alias.jsonl")
    with pytest.raises(OutputError, match="one of the inputs"):
        check_output_path(alias, [None, "models:/name/1", source], "captions")


def test_two_outputs_cannot_share_a_new_path(tmp_path):
    with pytest.raises(OutputError, match="another output"):
        check_output_path(tmp_path / "new", [tmp_path / "new"], "report")


def test_recorded_output_is_replaceable_until_it_is_edited(tmp_path):
    (output := tmp_path / "caption.txt").write_text("A dog.\n")
    record_output(output)
    check_output_path(output, [], "captions")
    output.write_text("A dog.\nThis one is for the cover.\n")
    with pytest.raises(OutputError, match="not a captions file"):
        check_output_path(output, [], "captions")


def test_stream_is_written_and_not_replaced(capfd):
    check_output_path(stream := Path("/dev/stdout"), [], "report")
    with open_output(stream) as file:
        file.write("text")
    assert capfd.readouterr().out == "text"


def test_output_is_written_through_a_symbolic_link(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    with open_output(link) as file:
        file.write("text")
    assert link.is_symlink() and (tmp_path / "target").read_text() == "text"
