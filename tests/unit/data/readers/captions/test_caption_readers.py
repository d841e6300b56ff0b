"""Every caption layout."""

import csv
import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from stylecap import UserError
from stylecap.data.readers.captions import is_caption_source, read_captions
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts

EXPECTED = {
    "café.jpg": ["A naïve dog, by the café's door .", '2 dogs read "Élan" .'],
    "my cat.JPG": ["NA"],
}
ROWS = [(name, caption) for name, captions in EXPECTED.items() for caption in captions]


def format_csv(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def read_mapping(path, skipped=None, **options):
    images = read_captions(path, None, ReadOptions(**options), skipped)
    return {image.name: image.captions for image in images}


def write_sidecars(directory, contents):
    for name, content in contents.items():
        (directory / f"{name.partition('.')[0]}.jpg").touch()
        (directory / name).write_bytes(content)


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("captions") / "captions.txt"

    def write_text(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@given(
    st.sampled_from(
        ["{0}#0\t{1}", "{0}#zhc#3 {1}", "{0}\t{1}", "{0}| 0| {1}", "{0};{1};;", '"{0}","{2}"']
    ),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n;;\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([[], ["image,caption"], ["My captions", "", "IMAGE\tCAPTION"]]),
)
def test_caption_lines_round_trip(write_file, template, terminator, encoding, titles):
    lines = [template.format(name, text, text.replace('"', '""')) for name, text in ROWS]
    assert read_mapping(write_file(terminator.join([*titles, *lines]), encoding)) == EXPECTED


@given(
    captions=st.lists(st.text("ab é,;|\"'\n").map("A {} dog".format), min_size=1, max_size=6),
    header=st.permutations(["file_name", "caption", "width", "notes"]),
    notes=st.sampled_from(["", "Checked by two people, and then once more."]),
    delimiter=st.sampled_from(",;|\t"),
    padding_row_count=st.sampled_from([0, 250]),
)
def test_random_caption_table_round_trips(
    write_file, captions, header, notes, delimiter, padding_row_count
):
    captions = ["A cat"] * padding_row_count + captions
    records = [
        {"file_name": f"{index}.jpg", "caption": caption, "width": 640, "notes": notes}
        for index, caption in enumerate(captions)
    ]
    rows = [header, *([record[name] for name in header] for record in records)]
    actual = read_mapping(write_file(format_csv(rows, delimiter=delimiter)))
    assert list(actual.values()) == [[" ".join(caption.split())] for caption in captions]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(json.dumps({"file_name": name, "text": text}) for name, text in ROWS),
        json.dumps([{"image": name, "caption": [text], "width": 3} for name, text in ROWS]),
        json.dumps(EXPECTED),
        json.dumps({"image": [name for name, _ in ROWS], "caption": [text for _, text in ROWS]}),
        format_csv(
            [("image", "captions"), *((name, tuple(texts)) for name, texts in EXPECTED.items())]
        ),
        json.dumps({name: {"caption": captions} for name, captions in EXPECTED.items()}),
        format_csv([["Export"], ["Caption", "Licence", "Image"], *((t, "CC", n) for n, t in ROWS)]),
        format_csv([["Bild", "Breite", "Inhalt"], *((n, 640, t) for n, t in ROWS)], delimiter=";"),
        format_csv((name, 640, 480, text) for name, text in ROWS),
        format_csv((name, text.replace(" ", "\n")) for name, text in ROWS),
        format_csv([("filename", "raw"), *((n, json.dumps(c)) for n, c in EXPECTED.items())]),
        format_csv([("image", "captions"), *((n, repr(c)) for n, c in EXPECTED.items())]),
        "image,caption\n" + "\n".join(map(",".join, ROWS)),
        "\n".join(map(",".join, ROWS)),
        "\n".join(f"{text}\t{name}#3" for name, text in ROWS),
        "\n".join(f"{name}#3\t{text}\tchecked" for name, text in ROWS),
        "\n".join(f"{name}\t{text.replace(' ', '\u2028')}" for name, text in ROWS),
    ],
)
def test_layout_is_detected_and_read(write_file, text):
    path = write_file(text, "utf-16")
    assert is_caption_source(path, ReadOptions())
    assert read_mapping(path) == EXPECTED


@pytest.mark.parametrize("text", ["id,text\n1,Hello.", "Hi.\tHallo.", '[{"text": "Hello."}]', ""])
def test_text_without_image_names_is_not_caption_source(write_file, text):
    assert not is_caption_source(write_file(text), ReadOptions())


@pytest.mark.parametrize(
    ("field", "expected"),
    [("['A dog.'\n 'A cat.']", ["A dog.", "A cat."]), ("[Blurry] A dog.", ["[Blurry] A dog."])],
)
def test_only_list_literals_are_split(write_file, field, expected):
    path = write_file(format_csv([("image", "caption"), ("a.jpg", field)]))
    assert read_mapping(path) == {"a.jpg": expected}


@pytest.mark.parametrize(("template", "separator"), [("{}", "\n"), ("[{}]", ",")])
def test_key_that_first_appears_late_is_column(write_file, template, separator):
    records = [{"image": "a.jpg", "caption": "A dog."}] * 250
    records.append({"image": "b.jpg", "caption": "A cat.", "caption_2": "A kitten."})
    path = write_file(template.format(separator.join(map(json.dumps, records))))
    assert read_mapping(path, SkipCounts())["b.jpg"] == ["A cat.", "A kitten."]


def test_color_codes_and_nul_padding_are_removed(write_file):
    path = write_file(json.dumps({"a.jpg": "\x1b[32mA dog.\x1b[0m\0"}))
    assert read_mapping(path) == {"a.jpg": ["A dog."]}


def test_first_caption_resembling_column_name_is_kept(write_file):
    path = write_file("a.jpg,photo\nb.jpg,A dog.")
    assert read_mapping(path) == {"a.jpg": ["photo"], "b.jpg": ["A dog."]}


def test_ambiguous_columns_require_option(write_file):
    path = write_file("image,english,german\na.jpg,A dog runs by.,Ein Hund rennt vorbei.")
    with pytest.raises(UserError, match=r"3: german\.\n.*`text_column`"):
        read_mapping(path)
    with pytest.raises(UserError, match="no column 'french'"):
        read_mapping(path, text_column="french")
    expected = {"a.jpg": ["Ein Hund rennt vorbei."]}
    assert read_mapping(path, text_column="German") == expected
    assert read_mapping(path, columns="1,3") == expected


def test_unusable_rows_are_counted(write_file):
    path = write_file("Export\nimage,caption,notes\na.jpg,A dog.\n,A cat.,\nb.jpg,...,\nc.jpg\n")
    assert read_mapping(path, skipped := SkipCounts()) == {"a.jpg": ["A dog."]}
    reasons = "title line", "row without an image name", "empty caption", "row with too few fields"
    assert skipped == SkipCounts(reasons)


def test_coco_skips_rejected_and_precanned_captions(write_file):
    ids = {name: index for index, name in enumerate(EXPECTED)}
    annotations = [{"image_id": ids[name], "caption": f"{text}\n"} for name, text in ROWS]
    annotations += [
        {"image_id": 0, "caption": "Buy now", "is_rejected": True},
        {"image_id": 1, "caption": "Too dark to tell.", "is_precanned": True},
    ]
    images = [{"id": index, "file_name": name} for name, index in ids.items()]
    path = write_file(json.dumps({"images": images, "annotations": annotations}))
    assert read_mapping(path, skipped := SkipCounts()) == EXPECTED
    assert skipped == SkipCounts(["rejected caption", "precanned caption"])


def test_karpathy_train_split_includes_restval(write_file):
    images = [
        {"filepath": "val2014", "filename": f"{s}.jpg", "split": s, "sentences": [{"raw": "A dog"}]}
        for s in ("train", "restval", "val", "test")
    ]
    selected = read_captions(write_file(json.dumps({"images": images})), Path("train"))
    assert [image.name for image in selected] == ["val2014/train.jpg", "val2014/restval.jpg"]


def test_split_file_selects_images_and_counts_unknown_names(write_file, tmp_path):
    (split := tmp_path / "names.txt").write_text("b.jpg\nz.jpg\n")
    path, skipped = write_file("a.jpg\tA dog.\nb.jpg\tA cat.", "utf-16"), SkipCounts()
    images = read_captions(path, split, ReadOptions(encoding="utf-16"), skipped)
    assert [image.name for image in images] == ["b.jpg"]
    assert skipped == SkipCounts(["split entry without a caption"])


def test_reads_parquet_and_gzipped_metadata(tmp_path):
    records = [{"image": {"path": name}, "caption": text} for name, text in ROWS]
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    assert read_mapping(tmp_path / "a.parquet") == EXPECTED
    (tmp_path / "test").mkdir()
    content = format_csv([("file_name", "text"), *ROWS]).encode()
    (tmp_path / "test/metadata.csv.gz").write_bytes(gzip.compress(content))
    images = read_captions(tmp_path, Path("test"))
    assert [image.name for image in images] == [f"test/{name}" for name in EXPECTED]


def test_sidecars_prefer_caption_suffix_and_count_unpaired_files(tmp_path):
    contents = {"a.caption": b"A dog.\nA pup.", "a.txt": b"dog, grass", "b.jpg.TXT": b"A cat."}
    write_sidecars(tmp_path, contents | {"c.txt.gz": gzip.compress(b"A cow."), "d.txt": b""})
    (tmp_path / "e.jpg").touch()
    actual = read_mapping(tmp_path, skipped := SkipCounts())
    assert actual == {"a.jpg": ["A dog.", "A pup."], "b.jpg": ["A cat."], "c.jpg": ["A cow."]}
    assert skipped == SkipCounts(["unused text file", "empty caption", "image without a caption"])


def test_short_sidecars_share_detected_encoding(tmp_path):
    # The first is also valid UTF-8.
    captions = ["一只小猫", "雪山", "两个孩子在堆沙堡", "桥", "老人在公园里下棋", "红色的汽车"]
    contents = {f"{index}.txt": text.encode("gb18030") for index, text in enumerate(captions)}
    contents |= {"8.txt": "湖边的树".encode(), "9.txt": "秋天".encode("utf-16")}
    write_sidecars(tmp_path, contents)
    expected = [[caption] for caption in (*captions, "湖边的树", "秋天")]
    assert list(read_mapping(tmp_path).values()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no captions"),
        ("a.jpg\tA dog.\nand a cat\n", "line 2"),
        ("image,width,split\na.jpg,640,train", "`text_column`"),
        ('{"images": [\n{', "line 2: invalid JSON"),
        ('{"images": []}', "lacks 'annotations'"),
        pytest.param("a.jpg\t" + "dog " * 2000, "The limit is 5,000", id="long caption"),
    ],
)
def test_invalid_file_is_error(write_file, text, message):
    with pytest.raises(UserError, match=message):
        read_mapping(write_file(text))


FRAGMENTS = ["a.jpg", "image", "caption", "images", "#0", "A dog", *'\t\n\r\0é,;"{}[]: 1']


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_arbitrary_text_gives_captions_or_user_error(write_file, text):
    with suppress(UserError):
        is_caption_source(write_file(text), ReadOptions())
        assert all(read_mapping(write_file(text)).values())
