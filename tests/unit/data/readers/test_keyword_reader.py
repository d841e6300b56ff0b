import pytest

from stylecap.data.readers.keywords import read_keywords
from stylecap.data.readers.options import ReadOptions
from stylecap.errors import DataError

KEYWORDS = ["café table", "Dutch oven", "wok"]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("list.txt", "café table\nDutch oven\nwok\n", "utf-8"),
        ("list.txt", "\r\ncafé  table \r\n\r\nDutch oven\r\nwok\r\nWok", "utf-16"),
        ("list.txt", "café table, Dutch oven, wok\n", "utf-8-sig"),
        ("list.csv", "Keyword\ncafé table\nDutch oven\nwok\n", "utf-8"),
        ("list.csv", "Spring range\nsku;Name\n1;café table\n2;Dutch oven\n3;wok\n", "utf-8"),
        ("list.jsonl", '{"x": "café table"}\n{"x": "Dutch oven"}\n{"x": "wok"}\n', "utf-8"),
    ],
)
def test_every_layout_gives_the_same_keywords(name, text, encoding, tmp_path):
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    assert read_keywords(path, ReadOptions()) == KEYWORDS


def test_ambiguous_table_requires_a_column(tmp_path):
    (path := tmp_path / "list.csv").write_text("1,café table\n2,Dutch oven\n3,wok\n")
    with pytest.raises(DataError, match="text_column"):
        read_keywords(path, ReadOptions())
    assert read_keywords(path, ReadOptions(text_column="2")) == KEYWORDS


def test_empty_file_is_an_error(tmp_path):
    (path := tmp_path / "list.txt").write_text("\n \n")
    with pytest.raises(DataError, match=r"list\.txt"):
        read_keywords(path, ReadOptions())
