from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stylecap.settings
from stylecap.config import (
    AddStyleSettings,
    DlnSettings,
    NmtSettings,
    PivotSettings,
    flatten_settings,
    parse_settings,
)
from stylecap.config.presets import list_preset_names
from stylecap.errors import ConfigError

PRESETS = [
    (settings_class, preset)
    for settings_class in (DlnSettings, AddStyleSettings, NmtSettings, PivotSettings)
    for preset in list_preset_names(settings_class.PRESET_FILE)
]


@given(st.sampled_from(PRESETS), st.integers(1, 64), st.integers(0, 1000))
def test_settings_round_trip_through_dotted_keys(class_and_preset, steps, seed):
    settings_class, preset = class_and_preset
    settings = parse_settings(
        settings_class, {"out": "m", "preset": preset, "steps": steps, "seed": seed}
    )
    assert parse_settings(settings_class, flatten_settings(settings.to_dict())) == settings


@pytest.mark.parametrize(("settings_class", "preset"), PRESETS)
def test_unused_keys_are_all_known(settings_class, preset):
    model_type = parse_settings(settings_class, {"out": "m", "preset": preset}).model_type
    keys = dict(settings_class.iterate_keys())
    known = {*keys, *(key.partition(".")[0] for key in keys)}
    assert set(settings_class.UNUSED_KEYS[model_type]) <= known


@pytest.mark.parametrize(
    ("settings_class", "preset", "key"),
    [
        (DlnSettings, "fluent", "decoder.width"),
        (DlnSettings, "fluent", "backbone.size"),
        (DlnSettings, "small", "base.lora_rank"),
        (DlnSettings, "paper", "tagger.width"),
        (NmtSettings, "small", "search.shortlist"),
        (NmtSettings, "paper", "translator.layers"),
        (PivotSettings, "fluent", "joint.lambda"),
        (PivotSettings, "paper", "lambda"),
        (AddStyleSettings, "small", "lambda2"),
    ],
)
def test_key_that_the_model_does_not_use_is_rejected(settings_class, preset, key):
    with pytest.raises(ConfigError, match=f"`{key}` is not used by the preset '{preset}'"):
        parse_settings(settings_class, {"out": "m", "preset": preset, key: 1})
    assert key not in flatten_settings(
        parse_settings(settings_class, {"out": "m", "preset": preset}).to_dict()
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"decoder.bach": 2}, "unknown setting 'decoder.bach'; the closest is 'decoder.batch'"),
        ({"decoder.batch": 0}, "invalid value 0 for `decoder.batch`"),
        ({"preset": "tiny"}, "`preset` must be one of fluent, keyword-lm, small, short-run, paper"),
        ({"valid_images": "images"}, "^`valid_images` requires `valid_captions`"),
        ({"workers": "4:8", "zero": 2}, r"elastic training \(workers=4:8\) requires zero=0"),
    ],
)
def test_error_names_the_key(overrides, message):
    with pytest.raises(ConfigError, match=message):
        parse_settings(DlnSettings, {"out": "m"}, overrides)


def test_network_size_depends_on_the_preset_and_not_on_the_budget():
    def get_hidden_size(**overrides):
        return parse_settings(DlnSettings, {"out": "m"}, overrides).captioning.tagger.hidden_size

    assert get_hidden_size(preset="small", minutes=0.5) == get_hidden_size(preset="small") == 256
    assert get_hidden_size(preset="short-run", minutes=10) == 128
    assert get_hidden_size(preset="short-run", tagger={"width": 64}) == 64


def test_default_preset_depends_on_the_language():
    assert parse_settings(DlnSettings, {"out": "m"}).model_type == "vlm"
    assert parse_settings(DlnSettings, {"out": "m", "language": "de"}).model_type == "keyword_lstm"
    assert (
        parse_settings(PivotSettings, {"out": "m", "languages": "en-de"}).model_type
        == "keyword_lstm"
    )


def test_documented_constructor_takes_flat_keys():
    settings = stylecap.settings.DlnSettings(
        images=["images"], captions=["captions.txt"], lambda_=0.3, decoder={"batch": 4}, out="m"
    )
    assert (settings.captioning.lambda_, settings.captioning.decoder.micro_batch_size) == (0.3, 4)
    assert settings.get_input_paths_by_key() == {
        "captions": (Path("captions.txt"),),
        "images": (Path("images"),),
    }
    assert not {"out", "images", "captions"} & settings.to_portable_dict().keys()


def test_pivot_passes_its_sections_and_encoding_to_its_seq2seq_stages():
    overrides = {"preset": "paper", "encoding": "gbk", "nmt.batch": 3, "autoencoding.batch": 5}
    settings = parse_settings(PivotSettings, {"out": "m"}, overrides)
    translator_settings = settings.get_translator_settings()
    autoencoder_settings = settings.get_autoencoder_settings(Path("text.txt"))
    assert (translator_settings.encoding, translator_settings.translator.micro_batch_size) == (
        "gbk",
        3,
    )
    assert (autoencoder_settings.encoding, autoencoder_settings.translator.micro_batch_size) == (
        None,
        5,
    )
