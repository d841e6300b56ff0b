import json
import shutil
from dataclasses import replace

import pytest

from stylecap.artifacts.manifest import load_manifest
from stylecap.artifacts.serialization import (
    list_style_files,
    load_captioner,
    load_model,
    load_styles,
    save_model,
)
from stylecap.errors import ArtifactError
from stylecap.io.starter import STARTER_DIRECTORY

FILE_NAMES = ["weights.safetensors", "tokenizer.json", "concepts.json", "usage.json", "photos.txt"]


@pytest.fixture
def format_1_directory(extract_tiny_model):
    return extract_tiny_model("small")


@pytest.fixture
def model_directory(format_1_directory, tmp_path):
    save_model(load_captioner(format_1_directory), tmp_path / "model")
    return tmp_path / "model"


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


def update_manifest(directory, update):
    manifest = json.loads((directory / "model.json").read_text())
    update(manifest)
    (directory / "model.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", ["small", "paper", "pivot_paper", "nmt_small", "nmt_paper"])
def test_load_and_save_round_trip(extract_tiny_model, tmp_path, name):
    directory = extract_tiny_model(name)
    original_files = read_files(directory)
    save_model(load_model(directory), tmp_path / "first")
    save_model(load_model(tmp_path / "first"), tmp_path / "second")
    assert read_files(directory) == original_files
    assert read_files(tmp_path / "second") == read_files(tmp_path / "first")
    assert read_files(tmp_path / "first").keys() == original_files.keys()


def test_starter_has_the_current_format_and_valid_checksums():
    assert load_manifest(STARTER_DIRECTORY).format == 2
    assert len(load_captioner(STARTER_DIRECTORY).styles) == 8


def test_failed_save_leaves_only_the_previous_model(model_directory, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    expected, artifact = read_files(model_directory.parent), load_captioner(model_directory)
    monkeypatch.setattr("pathlib.Path.write_bytes", raise_disk_full)
    with pytest.raises(OSError):
        save_model(artifact, model_directory)
    assert read_files(model_directory.parent) == expected


@pytest.mark.parametrize("name", FILE_NAMES)
def test_flipped_bit_is_an_error_that_names_the_file(model_directory, name):
    flip_bit(model_directory / name)
    with pytest.raises(ArtifactError, match=rf"{name} is corrupt \(checksum mismatch"):
        load_captioner(model_directory)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_missing_file_is_named(model_directory, name):
    (model_directory / name).unlink()
    with pytest.raises(ArtifactError, match=f"{name} is missing"):
        load_captioner(model_directory)


@pytest.mark.parametrize("directory_fixture", ["model_directory", "format_1_directory"])
@pytest.mark.parametrize("pattern", ["model.json", *FILE_NAMES, "styles/*"])
def test_truncated_file_is_named(request, directory_fixture, pattern):
    directory = request.getfixturevalue(directory_fixture)
    path = next(directory.glob(pattern))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ArtifactError, match=f"{path.name} is corrupt"):
        load_captioner(directory)


@pytest.mark.parametrize("size", [0, 11, 16])
def test_truncated_format_1_fingerprints_are_an_error(format_1_directory, size):
    path = format_1_directory / "photos.txt"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ArtifactError, match=r"photos\.txt is corrupt"):
        load_captioner(format_1_directory)


def test_style_file_is_verified_outside_its_model(model_directory, tmp_path):
    path = shutil.copy(next(model_directory.glob("styles/*")), tmp_path / "copy.safetensors")
    assert [style.name for style in load_styles([path], model_directory)] == ["copy"]
    flip_bit(path)
    with pytest.raises(ArtifactError, match=r"copy\.safetensors is corrupt \(checksum mismatch"):
        load_styles([path], model_directory)


def test_styles_are_interchangeable_between_formats_of_one_model(
    format_1_directory, model_directory
):
    assert (load_manifest(format_1_directory).format, load_manifest(model_directory).format) == (
        1,
        2,
    )
    expected = list(list_style_files(format_1_directory))
    for source, destination in (
        (format_1_directory, model_directory),
        (model_directory, format_1_directory),
    ):
        styles = load_styles(list_style_files(source).values(), destination)
        assert [style.name for style in styles] == expected != []


def test_style_of_other_weights_is_rejected(format_1_directory, tmp_path):
    artifact = load_captioner(format_1_directory)
    weights = {name: tensor + 1 for name, tensor in artifact.weights.items()}
    save_model(replace(artifact, weights=weights), tmp_path / "other")
    with pytest.raises(ArtifactError, match="was trained for the base model"):
        load_styles(list_style_files(format_1_directory).values(), tmp_path / "other")


@pytest.mark.parametrize("name", ["../../model", "/etc/model", "a/../../b"])
def test_hub_name_cannot_be_a_path(model_directory, name):
    update_manifest(
        model_directory, lambda manifest: manifest["backbone"]["model"].update(name=name)
    )
    with pytest.raises(ArtifactError, match=r"model\.json is corrupt"):
        load_model(model_directory)


def test_newer_format_asks_for_an_upgrade(model_directory):
    update_manifest(model_directory, lambda manifest: manifest.update(format=99))
    with pytest.raises(ArtifactError, match="Upgrade"):
        load_model(model_directory)


@pytest.mark.parametrize("content", ["[]", "{}", '{"format": 1}', '{"format": "layers-model"}'])
def test_foreign_manifest_is_an_error(tmp_path, content):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(ArtifactError, match=r"model\.json is corrupt"):
        load_model(tmp_path)
