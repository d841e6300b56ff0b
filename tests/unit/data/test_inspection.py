"""Format detection by `inspect`."""

import csv
import io
import json
from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from stylecap import UserError
from stylecap.data.inspection import inspect_path
from stylecap.data.readers.style_corpora import load_style_corpora

CAPTIONS = [("a.jpg", "A dog, running ."), ("a.jpg", 'A "red" ball .'), ("b c.JPG", "null")]
POSTS = ["We walked the dog, and then it rained.", "The coffee was worth the climb."]


def format_table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "text",
    [
        format_json_lines({"file_name": name, "text": text} for name, text in CAPTIONS),
        json.dumps([{"image": name, "caption": [text], "width": 3} for name, text in CAPTIONS]),
        json.dumps({"a.jpg": [CAPTIONS[0][1], CAPTIONS[1][1]], "b c.JPG": "null"}),
        format_table(
            [["Export"], [], ["Caption", "Licence", "Image"], *((t, "CC", n) for n, t in CAPTIONS)]
        ),
        format_table(
            [["file_name", "text"], *((n, t.replace(" ", "\n")) for n, t in CAPTIONS)], ";"
        ),
    ],
)
def test_each_layout_gives_the_same_captions(tmp_path, text):
    (path := tmp_path / "captions.json").write_text(text, "utf-16")
    assert [tuple(record.values()) for record in inspect_path(path, None, None).records] == CAPTIONS


def test_parquet_metadata_and_sidecars_give_the_same_captions(tmp_path):
    rows = [{"image": {"path": name}, "caption": text} for name, text in CAPTIONS]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "captions.parquet")
    for directory_name in ("hub", "sidecars"):
        (tmp_path / directory_name).mkdir()
    (tmp_path / "hub/metadata.csv").write_text(format_table([("file_name", "text"), *CAPTIONS]))
    for name, text in CAPTIONS:
        (image_path := tmp_path / "sidecars" / name).touch()
        with image_path.with_suffix(".txt").open("a") as file:
            print(text, file=file)
    for path in tmp_path.iterdir():
        assert [
            tuple(record.values()) for record in inspect_path(path, None, None).records
        ] == CAPTIONS


def test_ambiguous_columns_error_lists_columns_and_flag(run_cli, tmp_path):
    rows = [("image", "english", "german"), ("a.jpg", "A dog runs by.", "Ein Hund rennt vorbei.")]
    (path := tmp_path / "captions.csv").write_text(format_table(rows))
    run = run_cli("inspect", path)
    assert run.returncode == 2 and "3: german" in run.stderr and "--columns" in run.stderr
    assert "Ein Hund" in run_cli("inspect", path, "--caption-columns", "1,german").stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.md",
            "---\ntitle: A walk\n---\n# Day one\n\nWe *walked* [the dog](http://a.b), "
            "and then it rained.\n\n"
            "![Us](us.jpg)\n\n```\nIt is code.\n```\n\n- The coffee was worth the climb.",
        ),
        (
            "a.csv",
            format_table(
                [("id", "Content", "likes"), *((1, f"<p>{post}</p>", 3) for post in POSTS)]
            ),
        ),
        ("a.csv", "\n".join(["text", *POSTS])),
        (
            "a.jsonl",
            format_json_lines(
                {"tweet": {"full_text": f"@ann {p} 🐕 https://t.co/x #dog"}} for p in POSTS
            ),
        ),
        (
            "a.json",
            json.dumps({"posts": [{"body": f"{p} Now 20% off at shop.com!"} for p in POSTS]}),
        ),
        ("a.txt", f"ANN. {POSTS[0]}\nBOB (wetly): {POSTS[1]} [Exit.]\n" * 3),
    ],
)
def test_style_text_excludes_markup_speakers_links_and_prices(tmp_path, name, text):
    (path := tmp_path / name).write_text(text, "utf-8")
    assert load_style_corpora([path], "en")[0].sentences == POSTS


@given(
    st.binary() | st.text('a.jpg#0\t\n,;"{}[]: text1<seg>').map(str.encode),
    st.sampled_from([".txt", ".csv", ".json", ".md", ".gz", ".parquet"]),
)
def test_arbitrary_file_is_read_or_raises_user_error(home_directory, content, suffix):
    (path := home_directory / f"any{suffix}").write_bytes(content)
    with suppress(UserError):
        inspection = inspect_path(path, None, None)
        assert len(inspection.records) == min(20, inspection.count)


def test_json_on_one_line_is_not_subject_to_line_limit(tmp_path):
    records = [{"image": "a.jpg", "caption": "A dog runs. " * 400}] * 250
    (path := tmp_path / "captions.json").write_text(json.dumps(records))
    assert inspect_path(path).count == 250
