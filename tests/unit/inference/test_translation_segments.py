import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stylecap.artifacts.model import TranslatorArtifact
from stylecap.artifacts.specs import Seq2SeqSpec
from stylecap.config.generation import GenerationConfig
from stylecap.inference.segmentation import encode_segments, join_translations, split_line
from stylecap.inference.translator import Translator
from stylecap.text.tokenizer_training import train_translation_tokenizer

MAX_LENGTH = 24


@pytest.fixture(scope="module")
def tokenizer():
    return train_translation_tokenizer(
        ["one two three"] * 2, "en", 300, word_level=False, is_target=True
    )


@pytest.fixture(scope="module")
def random_model(tokenizer):
    torch.manual_seed(0)
    size = len(tokenizer)
    spec = Seq2SeqSpec(
        network="transformer",
        source_vocabulary_size=size,
        target_vocabulary_size=size,
        hidden_size=64,
        num_layers=1,
    )
    return TranslatorArtifact(
        model_type="transformer",
        preset="small",
        spec=spec,
        max_length=MAX_LENGTH,
        generation=GenerationConfig(beam_size=5, length_penalty=1),
        settings={},
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        weights={
            name: torch.randn_like(tensor) for name, tensor in spec.build().state_dict().items()
        },
    )


@pytest.fixture
def copying_translator(random_model, monkeypatch):
    """A translator whose search returns the source tokens."""
    translator = Translator(random_model, "fp32")
    monkeypatch.setattr(
        translator, "_search_batch", lambda sources, n_best: [[ids] for ids in sources]
    )
    return translator


def test_long_line_keeps_case_and_spacing_of_each_sentence(copying_translator):
    line = "Try 9 - 4 now. Open .env ! Is pH low? iOS is 東京 ."
    assert copying_translator.translate(line) == [line]


def test_overlong_sentence_is_split_between_words_with_a_warning(copying_translator, stylecap_logs):
    line = " ".join(["unbreakable", "déjà", "vu,"] * 6)
    assert copying_translator.translate(line) == [line]
    assert f"max_length={MAX_LENGTH}" in stylecap_logs.text


def test_replacement_character_is_kept_and_reported(copying_translator, stylecap_logs):
    assert copying_translator.translate("a \ufffd b") == ["a \ufffd b"]
    assert "1 translations contain U+FFFD" in stylecap_logs.text


@given(st.text('ab ,.!?"()é龍，。😀', max_size=200))
def test_splitting_a_line_loses_no_character(tokenizer, line):
    segments = split_line(line, tokenizer.encode([line])[0], tokenizer, MAX_LENGTH)
    assert all(0 < len(ids) <= MAX_LENGTH for ids in segments)
    assert "".join(map(tokenizer.decode, segments)).replace(" ", "") == line.replace(" ", "")


def test_encode_segments_prefers_clause_boundaries(tokenizer):
    segments = encode_segments("one two three, one two three one two", tokenizer, 6)
    assert [*map(tokenizer.decode, segments)] == ["one two three,", "one two three one two"]


@pytest.mark.parametrize(
    ("language", "texts", "expected"),
    [
        ("fr", ["Tu viens ?", "iPad vendu."], "Tu viens ? iPad vendu."),
        ("zh", ["我用 Git。", "Vim 也好。", "是的。"], "我用 Git。Vim 也好。是的。"),
        ("ja", ["これは New", "York です。"], "これは New York です。"),
        ("en", [], ""),
    ],
)
def test_join_translations_only_adds_separators(language, texts, expected):
    assert join_translations(texts, language) == expected


def test_translation_does_not_depend_on_length_limits_of_other_rows(random_model):
    translator, lines = Translator(random_model, "fp32"), ["one", "two three " * 5, "three one"]
    assert translator.translate(lines) == [translator.translate(line)[0] for line in lines]
