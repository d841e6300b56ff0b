"""Reading sentence pairs from tables, JSON Lines, aligned files and SGM."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stylecap import UserError
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.pairs import read_pairs
from stylecap.data.readers.parallel import read_aligned
from stylecap.data.readers.skipped import SkipCounts

PAIRS = [
    ("你好，世界。", "Hello, world."),
    ("他说：“不行”；然后就走了。", 'He said "no"; then he left.'),
    ("没有这个数据。", "NA"),
    ("我们今天去公园散步吧。", "Let's walk in the park today."),
] * 3
ZH_EN = "zh", "en"


@given(
    separator=st.sampled_from("\t,;|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    header_rows=st.sampled_from([[], [["zh", "en"]], [["My corpus"], [], ["Source", "TARGET"]]]),
    suffix=st.sampled_from([".csv", ".tsv.gz"]),
)
def test_table_is_read_in_any_dialect_and_encoding(
    home_directory, separator, encoding, line_ending, header_rows, suffix
):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_ending).writerows(
        [*header_rows, *PAIRS, []]
    )
    content = text.getvalue().encode(encoding)
    (path := home_directory / f"pairs{suffix}").write_bytes(
        gzip.compress(content) if "gz" in suffix else content
    )
    assert list(read_pairs(path, ReadOptions(), SkipCounts(), ZH_EN)) == PAIRS


@pytest.mark.parametrize("wrap_row", [lambda row: row, lambda row: {"translation": row}])
@pytest.mark.parametrize("title", ["", "# Exported, by hand\n\n"])
def test_json_lines_are_read_by_their_keys(tmp_path, wrap_row, title):
    rows = (json.dumps(wrap_row({"english": en, "chinese": zh})) for zh, en in PAIRS)
    (path := tmp_path / "pairs.json").write_text(title + "\n".join(rows))
    assert list(read_pairs(path, ReadOptions(), SkipCounts(), ZH_EN)) == PAIRS


def test_ambiguous_columns_are_listed_and_can_be_chosen(tmp_path):
    (path := tmp_path / "pairs.txt").write_text(
        "".join(f"{en}\t{zh}\t{en}\n" for zh, en in PAIRS), "utf-8"
    )
    with pytest.raises(UserError, match=r"3: Hello, world..\n.*columns"):
        list(read_pairs(path, ReadOptions(), SkipCounts(), ZH_EN))
    assert list(read_pairs(path, ReadOptions(columns="2,1"), SkipCounts(), ZH_EN)) == PAIRS


@pytest.mark.parametrize("separator", ["\r", "\u2028", "\x0b", "\x0c", "\x85"])
def test_unicode_line_separator_does_not_shift_alignment(tmp_path, separator):
    (source := tmp_path / "de").write_bytes(f"eins{separator}zwei\r\ndrei\r\n\r\n".encode())
    (target := tmp_path / "en").write_bytes(b"one two\nthree")
    assert list(read_aligned(source, target, ReadOptions(), SkipCounts())) == [
        (f"eins{separator}zwei", "one two"),
        ("drei", "three"),
    ]


def test_files_of_unequal_length_are_rejected_with_both_counts(tmp_path):
    (source := tmp_path / "de").write_text("eins\n" * 1200)
    (target := tmp_path / "en").write_text("one\n" * 1003)
    with pytest.raises(UserError, match=r"1,200 lines but .* 1,003"):
        list(read_aligned(source, target, ReadOptions(), SkipCounts()))


def test_sgm_with_bare_ampersands_is_read(tmp_path):
    (path := tmp_path / "en.sgm").write_text(
        '<doc>\n<seg id="1"> R&D &amp; this&nothing </seg>\n<seg id="2"></seg>\n</doc>\n'
    )
    assert [text for text, _ in read_aligned(path, path, ReadOptions(), SkipCounts())] == [
        "R&D & this&nothing",
        "",
    ]
