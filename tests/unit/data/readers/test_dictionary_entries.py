"""A bilingual dictionary as a source of lexicon entries."""

import pytest

from stylecap import UserError
from stylecap.data.readers.dictionary import read_dictionary
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts
from stylecap.text.lexicon import Lexicon


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("# CC-CEDICT\n飛盤 飞盘 [fei1 pan2] /(a) frisbee/CL:個|个[ge4]/\n", "utf-8"),
        ("飞盘\tFrisbee\n", "utf-8-sig"),
        ("English;Chinese\r\n\r\na frisbee;飞盘\r\n", "utf-16"),
    ],
)
def test_dictionary_adds_words_that_the_corpus_lacks(tmp_path, content, encoding):
    (path := tmp_path / "words.txt").write_bytes(content.encode(encoding))
    entries = read_dictionary(path, ReadOptions(), SkipCounts(), ("zh", "en"), "狗和飞盘")
    lexicon = Lexicon([{"狗": {"dog": 100}}, entries], {"dog": 10, "frisbee": 5}, "zh", 0.5)
    assert lexicon.translate_words(["狗", "飞盘"]) == ["dog", "frisbee"]
    with pytest.raises(UserError, match="no word of the captions"):
        read_dictionary(path, ReadOptions(), SkipCounts(), ("zh", "en"), "马")
