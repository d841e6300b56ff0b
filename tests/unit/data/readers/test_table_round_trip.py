"""Tables written by the csv module, and malformed ones."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stylecap import UserError
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts, format_skip_counts
from stylecap.data.readers.tables import read_table

FIELDS = st.text("ab é,;|\"'\n", max_size=12)


def read_rows(path, options=None):
    skipped = SkipCounts()
    table = read_table(path, options or ReadOptions(), skipped, {"text", "id"}.__contains__)
    return table, list(table.select_columns(range(len(table.columns)), skipped)), skipped


@given(
    data=st.data(),
    header=st.permutations(["id", "text", "notes", "width"]),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    terminator=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    titles=st.sampled_from([[], [["Export"]], [["Export of May 3, 2024"], [], ["By Ann", "v2"]]]),
    empty_row=st.sampled_from([[], ["", "", "", ""]]),
    padding_row_count=st.sampled_from([0, 250]),
    is_gzipped=st.booleans(),
)
def test_random_table_round_trips(
    tmp_path_factory, data, header, delimiter, quoting, terminator, encoding, titles, empty_row,
    padding_row_count, is_gzipped,
):  # fmt: skip
    rows = st.lists(FIELDS, min_size=4, max_size=4).filter(lambda row: "".join(row).strip())
    expected = [["1", "2", "3", "4"]] * padding_row_count + data.draw(st.lists(rows, max_size=8))
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator=terminator)
    writer.writerows([*titles, header, *expected[:1], empty_row, *expected[1:], empty_row])
    content = buffer.getvalue().encode(encoding)
    path = tmp_path_factory.mktemp("table") / ("a.csv.gz" if is_gzipped else "a.csv")
    path.write_bytes(gzip.compress(content) if is_gzipped else content)

    # Random letters do not identify a code page.
    table, actual, skipped = read_rows(
        path, ReadOptions("cp1252" if encoding == "cp1252" else None)
    )

    assert (table.columns, actual) == (header, expected)
    assert +skipped == +SkipCounts({"title line": sum(map(bool, titles))})


@pytest.mark.parametrize(
    "expected",
    [
        [['"Wait', "Warte"], ["for me", "auf mich"], ['please."', 'bitte."']],
        [['"Stop," he said.', '"Halt", sagte er.'], ["Go.", '"Los']],
        [['"Stop."', '"Halt."'], ['He said "go".', 'Er sagte "los".'], ['A 5" nail', "Nagel"]],
        [["Hello.", "Hallo."], ["text", "Text im Buch"], ["Go.", "Los."]],
    ],
)
def test_unquoted_tsv_keeps_every_line(tmp_path, expected):
    (path := tmp_path / "a.tsv").write_text("\n".join(map("\t".join, expected)))
    table, actual, _ = read_rows(path)
    assert (table.has_header, actual) == (False, expected)


@pytest.mark.parametrize(
    "content",
    [
        'id, text\n1, "A ""red"", wet dog"\n',
        'id,text\n1,"A \\"red\\", wet dog"\n',
        '"id","text"\n"7","1","A ""red"", wet dog"\n',
    ],
    ids=["space after delimiter", "backslash escape", "row names"],
)
def test_csv_dialect_is_parsed(tmp_path, content):
    (path := tmp_path / "a.csv").write_text(content)
    table, (row,), _ = read_rows(path)
    record = dict(zip(table.columns, row, strict=True))
    assert (record["id"], record["text"]) == ("1", 'A "red", wet dog')


def test_requested_key_is_searched_beyond_sample(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"id": 1}\n' * 250 + '{"id": 2, "body": "a"}\n')
    assert read_rows(path, ReadOptions(text_column="body"))[1][-1] == [2, "a"]


def test_header_determines_delimiter(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text\n1,a; b; c\n2,d; e; f\n")
    assert read_rows(path)[1] == [["1", "a; b; c"], ["2", "d; e; f"]]


def test_single_column_merges_unquoted_commas(tmp_path):
    (path := tmp_path / "a.csv").write_text('text\nRain, then sun.\n"Wind, too."\nHail, snow.\n')
    table = read_table(path, ReadOptions(text_column="Text"), SkipCounts())
    rows = table.select_columns([0], SkipCounts(), merge_overflow=True)
    assert list(rows) == [["Rain, then sun."], ["Wind, too."], ["Hail, snow."]]


def test_malformed_rows_are_counted(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text\n1,a\n2\n3\n4,b,c\nid,text\n5,d,,\n")
    _, actual, skipped = read_rows(path)
    assert actual == [["1", "a"], ["5", "d"]]
    assert format_skip_counts(skipped) == (
        "row with too few fields: 2, repeated header: 1, row with too many fields: 1"
    )


@pytest.mark.parametrize("template", ["{0}\n{1}\n", "Export\n{0}\n\n{1}", '{{"a": [{0}, {1}]}}'])
def test_nested_records_have_dotted_columns(tmp_path, template):
    records = {"ID": 1, "post": {"text": "a"}}, {"ID": None, "post": {"text": ["b"]}}
    (path := tmp_path / "a.txt").write_text(template.format(*map(json.dumps, records)))
    table, actual, _ = read_rows(path)
    assert (table.columns, actual) == (["id", "post.text"], [[1, "a"], ["", ["b"]]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": 1}\n{"id": 2}\n{"id"', "line 3: not a complete JSON object"),
        ("a.json", "[" * 1_000_000, "nests too deeply"),
        ("a.parquet", "id,text", "cannot read"),
    ],
    ids=["truncated", "nested", "misnamed"],
)
def test_corrupt_records_are_error(tmp_path, name, content, message):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_rows(path)
