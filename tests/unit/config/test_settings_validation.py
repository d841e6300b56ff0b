"""Limits on YAML and dotted keys, reserved registry aliases, and reader settings."""

from pathlib import Path

import pytest

from stylecap.config import NmtSettings, merge_settings, parse_settings
from stylecap.config.yaml_parser import parse_yaml_settings
from stylecap.errors import ConfigError


def chain_anchors(template, count):
    return "a0: &a0 {k: 1}\n" + "".join(
        f"a{n}: &a{n} {template.replace('*', f'*a{n - 1} ')}\n" for n in range(1, count)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: " + "[" * 100_000, "nests too deeply", id="flow"),
        pytest.param("".join(f"{' ' * n}a:\n" for n in range(400)), "too deeply", id="block"),
        pytest.param(chain_anchors("{k: *}", 2000), "nests too deeply", id="alias-chain"),
        pytest.param(chain_anchors("[*, *, *, *, *, *]", 25), "aliases expanded", id="expansion"),
        pytest.param(chain_anchors("{<<: [*, *, *, *, *]}", 14), "aliases expanded", id="merge"),
        ("a: &a {b: [*a]}", "recursive"),
        ("a: !!bool maybe", "not valid YAML"),
    ],
)
def test_pathological_yaml_is_rejected(text, message):
    with pytest.raises(ConfigError, match=f"config.yaml.*{message}"):
        parse_yaml_settings(text, Path("config.yaml"))


def test_ordinary_aliases_are_expanded():
    settings = parse_yaml_settings("a: &x {batch: 2}\nb: {<<: *x, clip: 1}", Path("config.yaml"))
    assert settings == {"a": {"batch": 2}, "b": {"batch": 2, "clip": 1}}


def test_deeply_dotted_key_is_rejected():
    with pytest.raises(ConfigError, match="nests too deeply"):
        merge_settings({"a." * 5000 + "b": 1})


@pytest.mark.parametrize("alias", ["latest", "LaTeSt", "v2", "V010"])
def test_reserved_registry_alias_is_rejected(alias):
    with pytest.raises(ConfigError, match=f"reserves the alias '{alias}'"):
        parse_settings(NmtSettings, {"out": "model", "register": f"name@{alias}"})


@pytest.mark.parametrize("name", ["latest", "v2", "name@v2a", "name@latest-good", "name@v"])
def test_other_registry_names_are_accepted(name):
    assert parse_settings(NmtSettings, {"out": "model", "register": name}).register_as == name


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(ConfigError, match=f"'{encoding}' for `encoding`: unknown encoding"):
        parse_settings(NmtSettings, {"out": "model", "encoding": encoding})
