"""The word lists of the content filter, by language."""

import sys
from dataclasses import replace
from importlib.util import spec_from_file_location

import pytest

from stylecap.artifacts.resolver import STARTER_DIRECTORY
from stylecap.artifacts.serialization import load_captioner
from stylecap.errors import DependencyError
from stylecap.inference.loading import build_captioner
from stylecap.text import content_filter
from stylecap.text.content_filter import ContentFilter, get_content_filter, get_filter_warnings
from stylecap.text.words import split_words


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "A woman kisses her lover.", True),
        ("en", "A little girl waits for her lover.", False),
        ("en", "The boy's in love.", False),
        ("en", "A lovely girl hugs her dog.", True),
        ("en", "A man digs with a hoe in Scunthorpe.", True),
        ("zh", "一个小女孩和她的恋人。", False),
        ("zh", "一个小女孩和她的狗。", True),
    ],
)
def test_romantic_words_are_rejected_only_with_a_child(language, text, expected):
    assert get_content_filter(language).is_allowed(split_words(text, language)) == expected


@pytest.mark.parametrize(
    ("language", "offensive_text", "harmless_text"),
    [
        ("nb", "En drittsekk går tur.", "En hund går tur."),
        ("nn", "Ein drittsekk går tur.", "Ein hund går tur."),
        ("eng", "A girl and her lover.", "A girl and her dog."),
        ("ger", "Ein Kind ist nackt.", "Ein Kind ist müde."),
        ("zho", "一个小女孩和她的恋人。", "一个小女孩和她的狗。"),
        ("th", "ผู้ชายคนนี้ตอแหลมาก", "ห่านยืนอยู่ห่างจากหีบ"),
        ("th", "ผู้หญิงเป็นกระหรี่", "เสือกำลังนอน"),
        ("ja", "少女達が結婚する。", "少女がマグロを食べる。"),
        ("ja", "おっぱいが見える。", "帽子が見える。"),
        ("ko", "개새끼가 달린다.", "망가진 자전거."),
    ],
)
def test_filter_covers_aliases_and_unsegmented_scripts(language, offensive_text, harmless_text):
    assert not get_content_filter(language).is_allowed(split_words(offensive_text, language))
    assert get_content_filter(language).is_allowed(split_words(harmless_text, language))


@pytest.mark.parametrize("language", ["en", "sw"])
def test_missing_package_is_an_error(language, monkeypatch):
    monkeypatch.setitem(sys.modules, "glin_profanity", None)
    with pytest.raises(DependencyError, match="needs the package glin-profanity"):
        ContentFilter(language)


@pytest.mark.parametrize("content", [None, "", "[]", '{"words": []}'])
def test_missing_or_corrupt_word_list_is_an_error(content, tmp_path, monkeypatch):
    (directory := tmp_path / "data" / "dictionaries").mkdir(parents=True)
    if content is not None:
        (directory / "english.json").write_text(content)
    package = spec_from_file_location("glin_profanity", tmp_path / "__init__.py")
    monkeypatch.setattr(content_filter, "find_spec", lambda name: package)
    with pytest.raises(DependencyError, match=r"english\.json is missing or corrupt"):
        ContentFilter("en")


@pytest.mark.parametrize(
    ("language", "pivot_language", "expected"),
    [
        ("en", "en", []),
        ("en", "zh", []),
        ("nb", "nb", ["children for language 'nb'"]),
        ("en", "sw", ["children for language 'sw'"]),
        ("hi", "en", ["word list for language 'hi'", "children for language 'hi'"]),
        ("sw", "sw", ["word list for language 'sw'", "children for language 'sw'"]),
    ],
)
def test_warnings_name_each_missing_list(language, pivot_language, expected):
    warnings = get_filter_warnings(language, pivot_language)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


def test_captioner_exposes_warnings_and_logs_them_once(stylecap_logs):
    model = load_captioner(STARTER_DIRECTORY)
    assert build_captioner(model).warnings == []
    config = model.tokenizer.config.model_copy(update={"language": "yo"})
    model = replace(model, tokenizer=replace(model.tokenizer, config=config))
    for _ in range(2):
        assert build_captioner(model).warnings == get_filter_warnings("yo", "yo")
    records = {record for record in stylecap_logs.records if "no word list" in record.message}
    assert len(records) == 1
