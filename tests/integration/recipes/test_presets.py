"""Each captioner preset learns. `small` in English is covered by the tests that share its model."""

from statistics import mean

import pytest

import stylecap
from stylecap.data.readers.captions import read_captions
from stylecap.data.synthetic.text import CHINESE


def test_paper_decoder_learns_grounding_and_its_norms_transfer_style_vocabulary(
    paper_model_directory,
    test_images,
    compute_grounding_rates,
    compute_style_rate,
):
    captioner = stylecap.load(paper_model_directory)

    plain, styled = (captioner.caption(test_images, spec) for spec in ("plain", "fairy_tales:1.2"))

    plain_rates, styled_rates = compute_grounding_rates(plain), compute_grounding_rates(styled)
    assert plain_rates["background"] > 0.9
    assert styled_rates["background"] > 0.65
    for rates in (plain_rates, styled_rates):
        assert rates["shapes"] > 0.8
        assert rates["colors"] > 0.3  # three times the rate of guessing
    assert compute_style_rate(styled, "fairy_tales") > 0.7
    assert compute_style_rate(plain, "fairy_tales", min_word_count=1) == 0


@pytest.mark.extended
def test_paper_trained_on_paragraphs_generates_paragraphs(
    build_paper_settings, synthetic_dataset, test_images, tmp_path
):
    captions_path = tmp_path / "paragraphs.txt"
    records = read_captions(synthetic_dataset.directory / "train.en.txt")
    captions_path.write_text(
        "".join(f"{record.name}\t{' '.join(record.captions)}\n" for record in records)
    )
    style_path = synthetic_dataset.directory / "styles/fairy_tales.txt"
    overrides = {"captions": [captions_path], "styles": [style_path], "steps": 150}

    captioner = stylecap.load(stylecap.train(build_paper_settings(overrides)))

    assert mean(text.count(".") for text in captioner.caption(test_images[:10], "all")) >= 2.5


@pytest.mark.extended
def test_chinese_captions_are_grounded_and_have_no_spaces(
    build_dln_settings, test_images, expected_facts
):
    captioner = stylecap.load(stylecap.train(build_dln_settings({"language": "zh"})))

    captions = captioner.caption(test_images)

    assert all(caption.endswith("。") and " " not in caption for caption in captions)
    pairs = zip(captions, expected_facts, strict=True)
    assert mean(CHINESE[facts[-1]] in caption for caption, facts in pairs) > 0.9
