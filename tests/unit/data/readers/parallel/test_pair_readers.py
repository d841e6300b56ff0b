"""Readers of sentence pairs: tables, aligned files, SGM, WMT XML and dictionaries."""

import csv
import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stylecap import UserError
from stylecap.data.readers.dictionary import read_dictionary
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.pairs import read_pairs
from stylecap.data.readers.parallel import read_aligned, read_sentences
from stylecap.data.readers.skipped import SkipCounts

DEFAULTS = ReadOptions()
SEEDED = settings(derandomize=True, max_examples=40, deadline=None)
TEXTS = st.text("abcé東ж ,;|\"'&<>", min_size=1, max_size=20).map(lambda text: f"x{text}y")
PAIR_LISTS = st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=8)
WMT_XML = """<?xml version="1.0"?>
<dataset><collection>
<doc id="1">
<src lang="de"><p><seg id="1">Salz &amp; Brot</seg><seg id="2">Guten
  Morgen</seg></p></src>
<ref lang="cs"><p><seg id="1">Sůl a chléb</seg><seg id="2">Dobré ráno</seg></p></ref>
<ref lang="en" translator="A"><p><seg id="2">Good morning</seg><seg id="1">Salt</seg></p></ref>
<ref lang="en" translator="B"><p><seg id="1">Bread</seg><seg id="2">Morning</seg></p></ref>
<hyp lang="en" system="x"><p><seg id="1">Wrong</seg></p></hyp>
</doc>
<doc id="2"><src lang="de"><p><seg id="1">Ohne Referenz</seg></p></src></doc>
</collection></dataset>
"""


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_text


@SEEDED
@given(
    pairs=PAIR_LISTS,
    delimiter=st.sampled_from("\t,;|"),
    names=st.sampled_from([("de", "fr"), ("Source", "Target"), ("text_de", "French")]),
    order=st.permutations(range(3)),
)
def test_header_selects_columns_of_random_table(tmp_path_factory, pairs, delimiter, names, order):
    path = tmp_path_factory.mktemp("table") / "pairs.csv"
    rows = [(*names, "id"), *((*pair, index) for index, pair in enumerate(pairs))]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([row[i] for i in order] for row in rows)
    skipped = SkipCounts()
    assert list(read_pairs(path, DEFAULTS, skipped, ("de", "fr"))) == pairs
    assert not +skipped


@SEEDED
@given(pairs=PAIR_LISTS, separator=st.sampled_from(["", "\n", "\r\n  "]))
def test_random_segments_round_trip_in_xml_and_sgm(tmp_path_factory, pairs, separator):
    path = tmp_path_factory.mktemp("markup") / "test.xml"
    sources, targets = (
        separator.join(f'<seg id="{i}">{escape(text)}</seg>' for i, text in enumerate(side))
        for side in zip(*pairs, strict=True)
    )
    path.write_bytes(f"<doc><src>{sources}</src><ref>{targets}</ref></doc>".encode())
    assert list(read_pairs(path, DEFAULTS, SkipCounts())) == pairs
    path.write_bytes(f"<srcset><doc>{sources}</doc></srcset>".encode())
    assert list(read_sentences(path, DEFAULTS, SkipCounts())) == [source for source, _ in pairs]


def test_wmt_xml_pairs_source_with_first_reference_by_segment_id(write_file):
    path, skipped = write_file("test.xml", WMT_XML), SkipCounts()
    assert list(read_aligned(path, path, DEFAULTS, skipped, ("de", "en"))) == [
        ("Salz & Brot", "Salt"),
        ("Guten Morgen", "Good morning"),
        ("Ohne Referenz", ""),
    ]
    assert skipped == {"additional reference": 2, "system output": 1}


def test_wmt_xml_sides_follow_language_attributes(write_file):
    path = write_file("test.xml", WMT_XML)
    pairs = read_pairs(path, DEFAULTS, SkipCounts(), ("cs", "de"))
    assert next(pairs) == ("Sůl a chléb", "Salz & Brot")
    with pytest.raises(UserError, match=r"no text in 'fr'.*<src> in 'de'"):
        list(read_pairs(path, DEFAULTS, SkipCounts(), ("de", "fr")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WMT_XML[:-30], "not well-formed XML"),
        ("<srcset><seg>a</seg></srcset>\n<refset><seg>b</seg></refset>", "line 2: a second"),
        ("<doc>\n<seg>a\n<seg>b</seg>", "line 3: unbalanced"),
        ("<doc>\n<seg>a</seg>\n<seg>b", "truncated"),
        ("<tmx><tu><tuv><seg>a</seg></tuv><tuv><seg>b</seg></tuv></tu></tmx>", "TMX"),
        ('<?xml version="1.0"?>\n<text>a</text>', "without <seg>"),
    ],
)
def test_invalid_markup_is_rejected(write_file, text, message):
    with pytest.raises(UserError, match=message):
        list(read_sentences(write_file("test.xml", text), DEFAULTS, SkipCounts()))


def test_header_overrides_detected_language(write_file):
    path = write_file("pairs.tsv", "en\tzh\n我们去公园散步吧\tLet us walk in the park\n")
    expected = [("Let us walk in the park", "我们去公园散步吧")]
    assert list(read_pairs(path, DEFAULTS, SkipCounts(), ("zh", "en"))) == expected


def test_word_that_is_another_language_code_is_not_a_header(write_file):
    path = write_file("words.tsv", "ja\tyes\nnein\tno\n")
    assert len(list(read_pairs(path, DEFAULTS, SkipCounts(), ("de", "en")))) == 2


def test_id_column_is_not_a_source(write_file):
    path = write_file("pairs.csv", "id,en\n1,The door is green.\n")
    with pytest.raises(UserError, match="1: id; 2: en"):
        list(read_pairs(path, DEFAULTS, SkipCounts(), ("de", "en")))


def test_malformed_rows_are_counted(write_file):
    path, skipped = write_file("pairs.tsv", "de\ten\na\tb\nc\nd\te\tf\ng\th\n"), SkipCounts()
    assert list(read_pairs(path, DEFAULTS, skipped, ("de", "en"))) == [("a", "b"), ("g", "h")]
    assert skipped == {"row with too few fields": 1, "row with too many fields": 1}


def test_explicit_encoding_does_not_garble_utf8_side(write_file):
    source, target = write_file("a.pl", "Mały żółw\n", "cp1250"), write_file("a.fr", "Été\n")
    pairs = read_aligned(source, target, ReadOptions(encoding="cp1250"), SkipCounts())
    assert list(pairs) == [("Mały żółw", "Été")]


def test_text_column_reads_aligned_tables(write_file):
    source = write_file("de.csv", 'id,body\n1,"eins,\nzwei"\n')
    target = write_file("en.jsonl", json.dumps({"body": "one, two"}))
    pairs = read_aligned(source, target, ReadOptions(text_column="body"), SkipCounts())
    assert list(pairs) == [("eins, zwei", "one, two")]


def test_dictionary_counts_skipped_entries(write_file):
    text = "# comment\n狗 狗 [gou3] /dog/\n馬 马 [ma3] /horse/\n狗 broken\n"
    skipped = SkipCounts()
    weights = read_dictionary(write_file("cedict.txt", text), DEFAULTS, skipped, ("zh", "en"), "狗")
    assert weights == {"狗": {"dog": 4.0}}
    assert skipped == {"malformed CC-CEDICT entry": 1, "headword not in the captions": 2}
