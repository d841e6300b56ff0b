import json
import shutil
from pathlib import Path

import pytest

from stylecap.evaluation.evaluator import CaptionEvaluator

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="requires Java on the PATH")


def test_coco_caption_example_matches_published_scores(real_data_directory, run_cli, tmp_path):
    prefix = real_data_directory / "coco_scores" / "captions_val2014_fakecap"
    scores_path = tmp_path / "scores.jsonl"
    inputs = "--captions", f"{prefix}_refs.json", "--results", f"{prefix}_results.json"
    run = run_cli("evaluate", *inputs, "--json", "--per-photo", scores_path)

    scores = json.loads(run.stdout)["plain"]
    for name, expected in json.loads(Path(f"{prefix}_eval.json").read_text()).items():
        assert scores[name.lower()] == pytest.approx(expected, abs=5e-4), name
        lower, upper = scores["intervals"][name.lower()]
        assert 0.85 * expected < lower < expected < upper < 1.15 * expected
    assert "get_stanford_models" in scores["left_out"]["spice"]

    records = map(json.loads, scores_path.read_text().splitlines())
    records_by_id = {record["image_id"]: record for record in records}
    for expected in json.loads(Path(f"{prefix}_evalImgs.json").read_text()):
        record = records_by_id[expected["image_id"]]
        actual = {name: record[name.lower()] for name in expected}
        assert actual == pytest.approx(expected, abs=6e-4)


def test_separator_characters_do_not_misalign_captions():
    references = [["a dog runs on the grass"], ["a cat ||| sleeps"], ["two men ride bikes"]]
    captions = ["A dog\rruns on\u2028the\vgrass.", "A cat\nsleeps.", "Two men ||| ride bikes."]
    scores = CaptionEvaluator(references, "en").compute_scores("plain", captions)
    assert [float(scores["bleu_4"]), float(scores["meteor"])] == pytest.approx([1, 1])
