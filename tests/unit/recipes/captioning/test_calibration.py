from pathlib import Path

import pytest

from stylecap.inference.generation_request import GenerationRequest
from stylecap.recipes.captioning import calibration
from stylecap.text.word_statistics import WordLogRatios

IMAGE_COUNT = 200


class LinearCaptioner:
    """Styles a fraction of its captions that rises linearly from strength 0.4 to 1.4."""

    language = "en"

    def generate(self, requests):
        specs = [spec for _, spec in requests]
        styled_count = round(len(specs) * (float(specs[0].partition(":")[2]) - 0.4))
        return ["Behold a dog."] * styled_count + ["A dog."] * (len(specs) - styled_count)


@pytest.mark.parametrize("target_recognition", [0.3, 0.5, 0.7, 0.85])
def test_search_finds_the_strength_that_reaches_the_target(target_recognition, monkeypatch):
    monkeypatch.setattr(calibration, "load_cached_captioner", lambda *_: LinearCaptioner())
    search = calibration._StrengthSearch(
        Path(), "fp32", [GenerationRequest()] * IMAGE_COUNT, 8, seconds_per_style=float("inf")
    )
    log_ratios = WordLogRatios({"behold": 40})
    target = calibration._CalibrationTarget("tales", log_ratios, 20, target_recognition)
    assert search(target).strength == pytest.approx(0.4 + target_recognition, abs=0.02)
