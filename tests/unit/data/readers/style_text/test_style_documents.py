"""Style text from books, plain text, Markdown, HTML and subtitles."""

import gzip
import textwrap
from itertools import pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from stylecap import UserError
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text import (
    get_style_names,
    read_style_corpus,
    read_style_sentences,
)
from stylecap.data.readers.style_text.mojibake import repair_mojibake
from stylecap.data.readers.style_text.segmentation import split_document
from stylecap.text.normalization import format_sentence

PROSE = [
    "The miller had a daughter who could hear the river think.",
    "One night it told her that the bridge was tired of being walked on, and meant to leave.",
    "Mr. Heron, who kept the toll, would not believe a word of it.",
]
VERSE = "The bridge got up at break of day,\nAnd shook the carts and cows away."
WORDS = ["heron", "bridge", "walks", "over", "the", "quiet", "river", "at", "dawn", "café"]
clauses = st.lists(st.sampled_from(WORDS), min_size=3, max_size=14).map(" ".join)


def build_book(width):
    return f"""The Project Gutenberg eBook of The Tired Bridge

This eBook is for the use of anyone anywhere. You may copy it.

*** START OF THE PROJECT GUTENBERG EBOOK THE TIRED BRIDGE ***

Produced by the Online Distributed Proofreading Team.

CONTENTS

I. The River Speaks ........ 1
II. The Bridge Leaves ...... 9

CHAPTER I.

THE RIVER SPEAKS

{textwrap.fill(" ".join(PROSE).replace("tired", "_tired_"), width)}

[Illustration: The miller's daughter.]

Then the children sang:

{textwrap.indent(VERSE, "    ")}

*** END OF THE PROJECT GUTENBERG EBOOK THE TIRED BRIDGE ***

Updated editions will replace the previous one.
"""


def split_text(text, language="en"):
    skipped = SkipCounts()
    return list(split_document(text, language, skipped)), skipped


def write_and_read(path, text):
    content, skipped = text.encode(), SkipCounts()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return read_style_sentences(path, "en", ReadOptions(), skipped), skipped


@given(st.integers(45, 200))
def test_book_prose_is_unwrapped_and_the_rest_is_counted(width):
    sentences, skipped = split_text(build_book(width))
    assert sentences == [*PROSE, VERSE]
    assert skipped == {
        "Project Gutenberg license": 1,
        "credits or table of contents": 2,
        "heading": 3,
        "bracketed note": 1,
        "sentence fragment in a book": 1,
    }


def test_book_with_trailing_small_print_keeps_its_body():
    header = 'Keep this file.\n\nThe "legal small print" and other information\nis at the end.'
    footer = "**START**THE SMALL PRINT!**\nYou may copy it.\n\n*END THE SMALL PRINT!*END*"
    assert split_text("\n\n".join([header, *PROSE, footer]))[0] == PROSE


@given(st.integers(45, 130), st.integers(1, 12))
def test_wrapped_document_loses_only_its_headings(width, repeat_count):
    paragraph = textwrap.fill(" ".join(PROSE * repeat_count), width)
    sentences, skipped = split_text(f"Chapter 1\n\nThe Tired Bridge\n\n{paragraph}")
    assert (sentences, skipped) == (PROSE * repeat_count, {"heading": 2})


@given(st.lists(st.tuples(clauses, st.sampled_from(["", ".", "!"])), min_size=1, max_size=20))
def test_paragraphs_need_no_terminator(paragraphs):
    texts = [clause.capitalize() + stop for clause, stop in paragraphs]
    assert split_text("\n\n".join(texts)) == ([format_sentence(text, "en") for text in texts], {})


@given(st.lists(clauses, min_size=5, max_size=30), st.sampled_from([str.lower, str.title]))
def test_sentence_per_line_needs_no_terminators(texts, change_case):
    lines = [change_case(text) for text in texts]
    assert split_text("\n".join(lines)) == ([format_sentence(line, "en") for line in lines], {})


@given(st.lists(st.tuples(clauses, st.sampled_from(["", ".", ",", "\n"])), max_size=30))
def test_no_word_is_lost_in_any_layout(lines):
    text = "\n".join(clause.capitalize() + ending for clause, ending in lines)
    sentences, skipped = split_text(text)
    words = [word.strip(".,").lower() for word in " ".join(sentences).split()]
    assert (words, skipped) == ([word.strip(".,").lower() for word in text.split()], {})


def test_haiku_keep_their_line_breaks():
    haiku = ["first frost?\nthe heron lifts\none foot", "empty toll booth\nthe river\ngoes through"]
    assert split_text("\n\n".join(haiku)) == ([format_sentence(poem, "en") for poem in haiku], {})


def test_sentences_that_resemble_headings_or_credits_are_kept():
    texts = [*PROSE, "I met John Heron.", "BEST DAY EVER!", "Produced by hand, like our ebook."]
    assert split_text("\n\n".join(texts)) == (texts, {})


def test_numbered_sentences_lose_only_their_numbers():
    text = "\n".join(f"{number}. {sentence}" for number, sentence in enumerate(PROSE, 1))
    assert split_text(text) == (PROSE, {})


def test_play_loses_speaker_names_and_stage_directions():
    text = f"ANN. {PROSE[0]}\nBOB (wetly): {PROSE[1]} [Exit.]\n" * 3
    assert split_text(text) == (PROSE[:2] * 3, {"bracketed note": 3})


@given(st.text("ab i's,.!\n"))
def test_format_sentence_changes_no_letter(text):
    assert [*filter(str.isalpha, format_sentence(text, "en").lower())] == [
        *filter(str.isalpha, text)
    ]


@pytest.mark.parametrize("codec", ["latin-1", "sloppy-windows-1252"])
@pytest.mark.parametrize(
    "text", ["A café.", "It doesn’t.", "Voilà", "Mały chłopiec", "海边的日落", "Закат", "ÉTÉ 🌸"]
)
def test_mojibake_is_repaired(text, codec):
    assert repair_mojibake(f"Déjà vu\n{text.encode().decode(codec)}") == f"Déjà vu\n{text}"


@pytest.mark.parametrize(
    "text", ["ATÉ AMANHÃ…", "IRMÃ e irmão", "„Viel Spaß“", "«\xa0Un café\xa0»", "NESCAFÉ®", "Så…”"]
)
def test_valid_text_is_not_repaired(text):
    assert repair_mojibake(text) == text


@pytest.mark.parametrize("name", ["post.md", "post.md.gz"])
def test_markdown_keeps_html_paragraphs_and_counts_the_rest(tmp_path, name):
    text = (
        f"---\ntitle: A walk\n---\n# Day one\n\n<div><p>{PROSE[0]}</p>\n<p>A <b>gull</b>'s "
        "fish &amp; chips</p></div>\n\n<!-- A draft. -->\n\n<script>let a = 1;</script>\n\n"
        "![Us](us.jpg)\n\n```\nIt is code.\n```\n\n| a | b |\n|---|---|\n| c | d |\n\n"
        "- We *walked* [the dog](http://a.b)\n- It rained"
    )
    sentences, skipped = write_and_read(tmp_path / name, text)
    assert sentences == [PROSE[0], "A gull's fish & chips.", "We walked the dog.", "It rained."]
    assert skipped == {"front matter": 1, "heading": 1, "code block": 2, "table": 1}


def test_html_page_gives_its_paragraphs(tmp_path):
    text = (
        "<!DOCTYPE html><html><head><title>Blog</title><style>p {}</style></head><body>"
        f"<nav>Home page</nav><p>The heron\nWaited.<p>{PROSE[0]}</body></html>{PROSE[1]}"
    )
    sentences, skipped = write_and_read(tmp_path / "post.html", text)
    assert sentences == ["The heron Waited.", *PROSE[:2]]
    assert skipped == {"heading": 1, "code block": 1, "page navigation": 1}


@pytest.mark.parametrize("name", ["film.srt", "film.vtt", "film.srt.gz", "film.txt"])
def test_subtitles_give_their_dialogue(tmp_path, name):
    cues = [
        "{\\an8}<i>The bridge was tired,</i>",
        "<v Ann>and so\nwas <00:00:01.500><c>I</c>.",
        "[thunder]",
        "- Who pays?\n- BOB: (sighs) We do &amp; gladly.",
        "It left...",
        "...at dawn.",
    ]
    text = "\n".join(
        f"{index}\n00:00:0{index},000 --> 00:00:0{index},900 line:0\n{cue}\n"
        for index, cue in enumerate(cues, 1)
    )
    sentences, skipped = write_and_read(tmp_path / name, "WEBVTT\n\n" * ("vtt" in name) + text)
    expected = ["The bridge was tired, and so was I.", "Who pays?", "We do & gladly."]
    assert (sentences, skipped) == ([*expected, "It left at dawn."], {"sound description": 2})


def test_roll_up_captions_give_each_line_once(tmp_path):
    text = (
        "WEBVTT\n\nNOTE a comment\n\n00:01.000 --> 00:02.000\n \nthe bridge was\n\n"
        "00:02.000 --> 00:03.000\nthe bridge was\nvery tired\n\n00:09.000 --> 00:10.000\nso it left"
    )
    sentences, skipped = write_and_read(tmp_path / "talk.vtt", text)
    assert sentences == ["The bridge was very tired.", "So it left."]
    assert skipped == {"repeated subtitle line": 1, "subtitle block without a timing line": 1}


@given(st.lists(clauses, min_size=1, max_size=5), st.integers(10, 40), st.sampled_from(["", "\n"]))
def test_sentences_are_joined_across_cues(tmp_path_factory, texts, width, separator):
    expected = [f"{clause.capitalize()} {index} times." for index, clause in enumerate(texts)]
    lines = [line for sentence in expected for line in textwrap.wrap(sentence, width)]
    assume(all(line != next_line for line, next_line in pairwise(lines)))
    cues = [f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{line}\n" for n, line in enumerate(lines)]
    path = tmp_path_factory.mktemp("subtitles") / "film.srt"
    assert write_and_read(path, separator.join(cues)) == (expected, {})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_directory_is_one_style_with_distinct_sentences(tmp_path, encoding):
    (directory := tmp_path / "river tales").mkdir()
    (directory / "COPY.TXT").write_text(build_book(70), encoding, newline="\r\n")
    (directory / "first.txt.gz").write_bytes(gzip.compress(build_book(60).encode(encoding)))
    (directory / "._first.txt").write_bytes(b"\0\5\26\7")
    (directory / "cover.pdf").touch()
    (directory / "settings.json").write_text('{"theme": "dark"}')
    corpus = read_style_corpus(directory, "en", ReadOptions(), skipped := SkipCounts())
    assert (corpus.name, corpus.sentences) == ("river_tales", [*PROSE, VERSE])
    assert skipped["duplicate sentence"] == 4
    for reason in ("hidden file or directory", "unsupported file type", "file without style text"):
        assert skipped[reason] == 1


def test_unsupported_format_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"film\.ass.*not a supported format"):
        write_and_read(tmp_path / "film.ass", "[Script Info]")


@pytest.mark.parametrize(
    ("text", "format_name"),
    [
        ("12/03/2024, 10:15 - Ann Lee: We walked the dog.\n", "a chat log"),
        ("0:00:01.000,0:00:03.000\nWe walked the dog.\n", "SubViewer"),
        ("[Script Info]\nTitle: A walk\n", "SubStation"),
        ("{\\rtf1\\ansi We walked the dog.}", "RTF"),
    ],
)
def test_unsupported_format_in_text_file_is_an_error(tmp_path, text, format_name):
    with pytest.raises(UserError, match=rf"a\.txt is {format_name}"):
        write_and_read(tmp_path / "a.txt", text)


def test_html_page_in_text_file_is_read_as_html(tmp_path):
    page = "<!DOCTYPE html><html><body><p>We walked the dog.</p></body></html>"
    assert write_and_read(tmp_path / "a.txt", page)[0] == ["We walked the dog."]


def test_style_name_ignores_the_gzip_suffix(tmp_path):
    (path := tmp_path / "posts.csv.gz").touch()
    assert get_style_names([path]) == ["posts"]


@pytest.mark.parametrize("names", [["plain.txt"], ["all.txt"], ["humor.txt", "Humor.md"]])
def test_reserved_or_duplicate_style_name_is_an_error(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(UserError, match="Rename"):
        get_style_names([tmp_path / name for name in names])
