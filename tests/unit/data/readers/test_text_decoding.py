"""Decoding of text files."""

import gzip

import chardet
import pytest

from stylecap import UserError
from stylecap.data.readers import encoding_detection, text
from stylecap.data.readers.text import BLOCK_BYTES, get_format_suffix, read_lines, read_text

ENGLISH = "A brown dog runs across the field to fetch a stick.\n"
GERMAN = "Ein Mädchen füttert die großen Vögel.\n"
POLISH = "Żółty pies śpi pod dużym drzewem, a chłopiec czyta książkę.\n"


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize(
    ("expected", "encoding"),
    [
        (ENGLISH * 9 + "Gdańsk in winter.\n", "utf-8"),
        (ENGLISH * 90 + "The cat’s bowl.\n", "cp1252"),
        (ENGLISH * 3 + "A café on the corner.\n", "cp1252"),
        (ENGLISH * 900 + POLISH * 5, "cp1250"),
        (POLISH * 5, "iso8859-2"),
        ("Маленькая девочка играет с собакой в парке.\n", "cp1251"),
        ("两个孩子在海边堆沙堡。\n", "gb18030"),
        ("兩個孩子在海邊玩沙，天氣很好。\n", "big5"),
        ("公園で犬がボールを追いかけている。\n", "cp932"),
        ("공원에서 강아지가 공을 쫓고 있다.\n", "cp949"),
        *((GERMAN, encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
    ],
    ids=lambda value: value[-10:],
)
def test_detects_encoding(tmp_path, name, expected, encoding):
    content = expected.encode(encoding)
    (path := tmp_path / name).write_bytes(gzip.compress(content) if ".gz" in name else content)
    assert read_text(path) == expected
    assert list(read_lines(path)) == expected.splitlines()


@pytest.mark.parametrize("line_count", [3, 60_000])
@pytest.mark.parametrize("read", [read_text, read_lines])
def test_invalid_byte_in_utf8_is_error_with_line_number(tmp_path, read, line_count):
    content = (GERMAN * line_count).encode() + b"caf\xe9 noir\n" + GERMAN.encode()
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.txt, line {line_count + 1}: byte 0xe9.*`encoding`"):
        list(read(path))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_detects_encoding_after_ascii_blocks(tmp_path, encoding):
    padding = ENGLISH * (2 * BLOCK_BYTES // len(ENGLISH))
    (path := tmp_path / "a.txt").write_bytes((padding + GERMAN).encode(encoding))
    assert list(read_lines(path))[-1] == GERMAN.strip()


def test_utf8_after_early_invalid_byte_is_error(tmp_path):
    padding = ENGLISH * (2 * BLOCK_BYTES // len(ENGLISH))
    (path := tmp_path / "a.txt").write_bytes(b"caf\xe9\n" + (padding + GERMAN).encode())
    with pytest.raises(UserError, match=r"mixes encodings: line \d+ is UTF-8"):
        list(read_lines(path))


@pytest.mark.parametrize(
    "line",
    ["A piñata.", "Tromsø in winter.", "A crêpe.", "Il cane è qui.", "A ½ cup.", "A “stop” sign."],
)
def test_sparse_western_text_is_windows_1252(tmp_path, line):
    (path := tmp_path / "a.txt").write_bytes((ENGLISH + line).encode("cp1252"))
    assert read_text(path) == ENGLISH + line


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("Gdańsk in winter.", "cp1250"),
        ("Mały chłopiec.", "cp1250"),
        ("Mačka sedi na stolu.", "cp1250"),
        ("Bir kız oynuyor.", "cp1254"),
        ("The cat’s bowl.", "mac_roman"),
        ("Ein Mädchen.", "cp850"),
    ],
)
def test_sparse_text_in_other_code_page_requires_encoding(tmp_path, line, encoding):
    (path := tmp_path / "a.txt").write_bytes((ENGLISH * 5 + line).encode(encoding))
    with pytest.raises(UserError, match=r"a\.txt is not UTF-8.*`encoding`"):
        read_text(path)
    assert read_text(path, encoding).endswith(line)


@pytest.mark.parametrize(
    ("line", "encoding"), [(GERMAN, "cp1252"), ("两个孩子在海边堆沙堡。\n", "gb18030")]
)
def test_minority_of_utf8_lines_is_error(tmp_path, line, encoding):
    (path := tmp_path / "a.txt").write_bytes((line * 9).encode(encoding) + line.encode())
    with pytest.raises(UserError, match="mixes encodings: line 10 is UTF-8"):
        read_text(path)


def test_legacy_line_that_is_valid_utf8_by_chance_is_read(tmp_path):
    expected = "两个孩子在海边堆沙堡。\n" * 3 + "一只小猫\n"
    (path := tmp_path / "a.txt").write_bytes(expected.encode("gb18030"))
    assert read_text(path) == expected


def test_reopening_file_does_not_repeat_detection(tmp_path, monkeypatch):
    encoding_detection._rank_encodings.cache_clear()
    (path := tmp_path / "a.txt").write_bytes(GERMAN.encode("cp1252"))
    assert read_text(path) == GERMAN
    monkeypatch.delattr(chardet, "detect_all")
    assert list(read_lines(path)) == [GERMAN.strip()]


def test_explicit_encoding_overrides_detection(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"\xb3")
    assert read_text(path, "cp1250") == "ł"
    assert read_text(path, "cp1251") == "\u0456"


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_unknown_encoding_is_error(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text(ENGLISH)
    with pytest.raises(UserError, match=f"unknown `encoding` {encoding!r}"):
        read_text(path, encoding)


@pytest.mark.parametrize(
    ("content", "expected"),
    [("a\r\nb\r\n", ["a", "b"]), ("a\rb", ["a", "b"]), ("a\rb\u2028c\n\n", ["a\rb\u2028c", ""])],
)
def test_read_lines_splits_only_at_file_line_terminator(tmp_path, content, expected):
    (path := tmp_path / "a.txt").write_bytes(content.encode())
    assert list(read_lines(path)) == expected


def test_size_limits_apply_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 10**6)
    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a\n" + b"b" * (10**6 + 1)))
    with pytest.raises(UserError, match="over the limit of 1 GiB"):
        read_text(path)
    with pytest.raises(UserError, match="line 2: over the limit"):
        list(read_lines(path))


def test_truncated_gzip_is_error(tmp_path):
    (path := tmp_path / "a.TSV.gz").write_bytes(gzip.compress(GERMAN.encode())[:-10])
    assert get_format_suffix(path) == ".tsv"
    with pytest.raises(UserError, match="cannot read"):
        read_text(path)
