"""`stylecap evaluate` with a trained model, and in a new process."""

import json
import os
import subprocess
import sys

import pytest

import stylecap


def test_model_scores_equal_scores_of_its_caption_output(
    run_cli, small_model_directory, synthetic_dataset, test_images, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "")  # without Java, the slow METEOR is omitted
    results_path = tmp_path / "captions.jsonl"
    output_flags = "--style", "all", "--format", "jsonl", "--output", results_path
    run = run_cli("caption", *test_images, "--model", small_model_directory, *output_flags)
    assert run.stdout == ""

    command = [
        *("evaluate", "--json", "--captions", synthetic_dataset.directory / "test.en.txt"),
        *("--styles", *synthetic_dataset.get_input_settings()["styles"]),
    ]
    file_scores = json.loads(run_cli(*command, "--results", results_path).stdout)
    image_directory = synthetic_dataset.directory / "images"
    run = run_cli(*command, "--model", small_model_directory, "--images", image_directory)

    expected = {spec: summary | {"trained_on": 0} for spec, summary in file_scores.items()}
    assert json.loads(run.stdout) == expected
    assert list(file_scores) == ["plain", "fairy_tales", "lyrics"]
    assert file_scores["plain"]["bleu_4"] > 0.9
    assert file_scores["lyrics"]["t_all"] > 0.8


@pytest.fixture(scope="module")
def tiny_model_directory(extract_tiny_model):
    return extract_tiny_model("small")


@pytest.fixture
def train_split_path(synthetic_dataset, tmp_path):
    """A split file that lists nine images of the training captions."""
    path = tmp_path / "split.txt"
    path.write_text("\n".join(image.name for image in synthetic_dataset.list_images("train")[:9]))
    return path


def test_difference_changes_sign_when_model_and_baseline_are_swapped(
    tiny_model_directory, synthetic_dataset, train_split_path, tmp_path
):
    options = {
        "captions": synthetic_dataset.directory / "train.en.txt",
        "images": synthetic_dataset.directory / "images",
        "split": train_split_path,
        "java": False,
    }
    results_path = tmp_path / "unrelated.json"
    names = train_split_path.read_text().split()
    results_path.write_text(json.dumps([{"image": name, "caption": "Soup."} for name in names]))

    model_scores = stylecap.evaluate(
        **options, model=tiny_model_directory, style="plain", against=results_path
    )["plain"]
    swapped_options = options | {"results": results_path, "against": tiny_model_directory}
    file_scores = stylecap.evaluate(**swapped_options)["plain"]

    content_score = model_scores["cs"]
    assert content_score > 0.5 and file_scores["cs"] == 0
    assert model_scores["against"]["cs"]["lead"] == pytest.approx(content_score)
    assert model_scores["against"]["cs"]["interval"][0] > 0
    assert file_scores["against"]["cs"]["lead"] == pytest.approx(-content_score)
    assert file_scores["against"]["cs"]["interval"][1] < 0


def test_report_shows_images_curve_and_training_overlap_warning(
    run_cli, tiny_model_directory, synthetic_dataset, train_split_path, browser_page, tmp_path
):
    directory, report_path = synthetic_dataset.directory, tmp_path / "report.html"
    run = run_cli(
        *("evaluate", "--model", tiny_model_directory, "--against", tiny_model_directory),
        *("--images", directory / "images", "--captions", directory / "train.en.txt"),
        *("--split", train_split_path, "--style", "fairy_tales", "--no-java", "--json"),
        *("--styles", directory / "styles/fairy_tales.txt", "--report", report_path),
    )
    scores = json.loads(run.stdout)["fairy_tales"]
    assert scores["against"]["cs"] == {"lead": 0, "interval": [0, 0]}
    assert scores["trained_on"] >= 7
    assert "WARNING: The model was trained on" in run.stderr

    browser_page.goto(report_path.as_uri())
    count_loaded_images = "[...document.images].filter(image => image.naturalWidth).length"
    assert browser_page.evaluate(count_loaded_images) == 9
    assert browser_page.locator("svg [id^=series-] > path").count() == 1
    assert browser_page.locator("svg").get_by_text("fairy_tales").is_visible()
    assert browser_page.locator(".warning").is_visible()


@pytest.mark.parametrize("is_home_writable", [True, False])
def test_results_report_loads_no_torch_and_caches_only_in_stylecap_home(
    synthetic_dataset, tmp_path, is_home_writable
):
    records = [
        {"image": image.name, "style": "lyrics", "caption": "A red circle."}
        for image in synthetic_dataset.list_images("test")
    ]
    (tmp_path / "results.json").write_text(json.dumps(records))
    external_directory, stylecap_home = tmp_path / "external", tmp_path / "stylecap_home"
    external_directory.mkdir()
    if not is_home_writable:
        stylecap_home.touch()  # unlike permission bits, a file also blocks the root user
    environment = os.environ | {"STYLECAP_HOME": str(stylecap_home)}
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"):
        environment[name] = str(external_directory)
    script = (
        "import sys, stylecap.cli; stylecap.cli.main(sys.argv[1:]); "
        "assert {'torch', 'matplotlib.pyplot'}.isdisjoint(sys.modules)"
    )
    arguments = [
        *("evaluate", "--results", "results.json", "--no-java", "--report", "report.html"),
        *("--captions", synthetic_dataset.directory / "test.en.txt"),
        *("--styles", synthetic_dataset.directory / "styles/lyrics.txt"),
    ]
    subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, env=environment, check=True
    )

    assert 'id="series-0"' in (tmp_path / "report.html").read_text("utf-8")
    assert list(external_directory.iterdir()) == []
    assert any(stylecap_home.glob("matplotlib/fontlist-*.json")) == is_home_writable
