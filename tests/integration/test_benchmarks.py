import json
import subprocess
import sys
from pathlib import Path

BENCHMARKS_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


def test_every_benchmark_can_be_imported():
    scripts = sorted(BENCHMARKS_DIRECTORY.rglob("*.py"))
    directories = sorted({str(script.parent) for script in scripts})
    code = f"import runpy, sys; sys.path += {directories}; [*map(runpy.run_path, sys.argv[1:])]"
    result = subprocess.run([sys.executable, "-c", code, *scripts], capture_output=True, text=True)
    assert scripts and result.returncode == 0, result.stderr


def test_study_is_blind_and_tallies_the_chosen_system(test_images, browser_page, tmp_path):
    def run_study(*arguments):
        command = [sys.executable, BENCHMARKS_DIRECTORY / "study.py", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    for system, caption in {"ours": "</script> Good.", "theirs": "Poor."}.items():
        lines = (json.dumps({"image": str(path), "caption": caption}) for path in test_images[:3])
        (tmp_path / f"{system}.jsonl").write_text("\n".join(lines))
    flags = "--images", test_images[0].parent, "--kind", "choice", "--out", "study"
    run_study("make", "ours.jsonl", "theirs.jsonl", *flags)
    assert '"theirs' not in (tmp_path / "study/study.html").read_text()

    browser_page.goto((tmp_path / "study/study.html").as_uri())
    for _ in range(3):
        browser_page.get_by_role("button", name="Good.").click()
    with browser_page.expect_download() as download:
        browser_page.click("#save")
    table = run_study("tally", download.value.path(), "--key", "study/key.json")
    assert "| ours | 1.00 |" in table
