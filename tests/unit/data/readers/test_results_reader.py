"""Matching results files to reference images."""

import json

import pytest

from stylecap import UserError
from stylecap.data.readers.captions import CaptionedImage
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.results import read_results
from stylecap.data.readers.skipped import SkipCounts


def write_results(tmp_path, records):
    (path := tmp_path / "results.json").write_text(json.dumps(records, ensure_ascii=False), "utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "image_id", "result_id"),
    [
        ("val2014/COCO_val2014_000000000042.jpg", "", 42),
        ("000000000042.jpg", "", 42.0),
        ("42", 42, "COCO_val2014_000000000042.jpg"),
        ("dogs/a.jpg", 0, 0),
        ("dogs/a.jpg", "", "a"),
        ("dogs/a.jpg", "", "C:\\data\\dogs\\a.jpg"),
    ],
)
def test_result_matches_image_by_alias(tmp_path, name, image_id, result_id):
    records = [{"image_id": 7, "caption": "A cat."}, {"image_id": result_id, "caption": "Café."}]
    path, skipped = write_results(tmp_path, records), SkipCounts()
    # The encoding is that of the references.
    actual = read_results(path, [CaptionedImage(name, image_id)], ReadOptions("cp1250"), skipped)
    assert actual == {"plain": ["Café."]}
    assert skipped == SkipCounts(["result for an image without references"])


def test_explicit_id_takes_precedence_over_file_stem(tmp_path):
    path = write_results(tmp_path, [{"image_id": i, "caption": f"id {i}"} for i in (1, 2)])
    images = [CaptionedImage("1.jpg", 2), CaptionedImage("2.jpg", 1)]
    assert read_results(path, images) == {"plain": ["id 2", "id 1"]}


@pytest.mark.parametrize(
    ("names", "caption", "message"),
    [
        (["a.jpg"], "A dog.", "matches both x/a.jpg and y/a.jpg"),
        (["x/a.jpg", "x/a.jpg"], "A dog.", "two 'plain' captions"),
        (["x/a.jpg"], "A dog.", "1 of the 2 images, such as y/a.jpg"),
        (["x/a.jpg"], None, r"not a results file \(record 1\)"),
    ],
)
def test_invalid_results_are_error(tmp_path, names, caption, message):
    path = write_results(tmp_path, [{"image": name, "caption": caption} for name in names])
    with pytest.raises(UserError, match=message):
        read_results(path, [CaptionedImage(name, name) for name in ("x/a.jpg", "y/a.jpg")])
