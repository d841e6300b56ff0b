"""`stylecap caption` with a trained model: unreadable images, and resuming from a partial file."""

import json

import pytest

from stylecap.inference.batch_inference import CaptionJob
from stylecap.io.hashing import compute_digest, get_file_signatures

# The header that the format-1 release writes for the tiny model `small`, plain, in fp32.
FORMAT_1_PARTIAL_HEADER = "bbe413fa5ca33c2f1ce31f2a2323759c"


@pytest.fixture(scope="module")
def model_flags(extract_tiny_model):
    return "--model", extract_tiny_model("small"), "--precision", "fp32"


def test_unreadable_image_is_reported_and_the_others_are_captioned(
    run_cli, model_flags, test_images, tmp_path
):
    (tmp_path / "broken.jpg").write_text("not an image")
    result = run_cli("caption", tmp_path, test_images[0], *model_flags, "--format", "coco")
    assert [entry["image_id"] for entry in json.loads(result.stdout)] == [test_images[0].name]
    assert result.returncode == 2 and "broken.jpg" in result.stderr


def test_interrupted_output_resumes_only_with_the_same_style(
    run_cli, model_flags, test_images, tmp_path, monkeypatch
):
    command = "caption", *test_images[:12], *model_flags
    expected = run_cli(*command).stdout
    original_caption_images, requested_counts = CaptionJob.caption_images, []

    def interrupt_after_seven_images(job, paths):
        requested_counts.append(len(paths))
        yield from original_caption_images(job, paths[:7])
        raise KeyboardInterrupt

    monkeypatch.setattr(CaptionJob, "caption_images", interrupt_after_seven_images)
    command += "--output", tmp_path / "captions.txt"
    assert run_cli(*command).returncode == 130
    assert "another model, style" in run_cli(*command, "--style", "fairy_tales").stderr
    assert run_cli(*command).returncode == 0 and requested_counts == [12, 5]
    assert [path.read_text() for path in tmp_path.iterdir()] == [expected]


def test_format_1_partial_file_resumes(run_cli, model_flags, test_images, tmp_path):
    lines = [FORMAT_1_PARTIAL_HEADER]
    for path in test_images[:8]:
        image_key = compute_digest(get_file_signatures([path]))
        lines.append(json.dumps([image_key, [["plain", "Stored.", ""]]]))
    (tmp_path / "captions.json.partial").write_text("\n".join([*lines, '["truncated']))
    output = tmp_path / "captions.json"
    run_cli("caption", *test_images[:9], *model_flags, "--format", "coco", "--output", output)
    is_stored = [entry["caption"] == "Stored." for entry in json.loads(output.read_text())]
    assert is_stored == [True] * 8 + [False]
