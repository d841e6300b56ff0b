"""Replacing a model, locally and on S3, never deletes a foreign file."""

import json
import shutil
from pathlib import Path

import pytest
from pyarrow import fs

import stylecap
from stylecap import UserError
from stylecap.artifacts.serialization import load_captioner, save_model
from stylecap.config import NmtSettings
from stylecap.distributed.driver import lock_output_directory
from stylecap.io import starter
from stylecap.io.model_directory import check_replaceable, replace_model_directory
from stylecap.io.s3 import S3Directory

STARTER = starter.STARTER_DIRECTORY


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(STARTER, tmp_path / "model")


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("stylecap")


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def check_overwrite(directory):
    with lock_output_directory(NmtSettings(out=directory, overwrite=True)):
        pass


@pytest.mark.parametrize(
    "manifest", [None, "not JSON", "[]", '{"format": "layers-model"}', '{"format": 1, "kind": "x"}']
)
def test_overwrite_rejects_foreign_directory_before_training(tmp_path, manifest):
    create_files(tmp_path, "weights.safetensors")
    if manifest:
        (tmp_path / "model.json").write_text(manifest)
    with pytest.raises(UserError, match="not a stylecap model"):
        check_overwrite(tmp_path)


@pytest.mark.parametrize(
    "name",
    ["notes.txt", ".git/HEAD", "styles/x.safetensors", "sweep/a.md", "source.json", "conda.yaml"],
)
def test_overwrite_names_files_added_to_a_model(model_directory, name):
    check_overwrite(model_directory)
    create_files(model_directory, name)
    with pytest.raises(UserError, match=f"would delete them: {name}"):
        check_overwrite(model_directory)


def test_file_added_during_training_is_not_deleted(model_directory):
    with pytest.raises(UserError, match="notes"), replace_model_directory(model_directory) as path:
        shutil.copytree(STARTER, path)
        create_files(model_directory, "notes.txt")
    assert read_files(model_directory) == read_files(STARTER) | {"notes.txt": b"stylecap"}


def test_format_1_model_with_every_optional_part_is_replaced(model_directory):
    manifest = json.loads((model_directory / "model.json").read_text())
    del manifest["checksums"]
    manifest.pop("model_type", None)
    manifest |= {"format": 1, "is_translated": True}
    (model_directory / "model.json").write_text(json.dumps(manifest))
    create_files(model_directory, "MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt")
    create_files(model_directory / "sweep", "trials.csv", "best.yaml", "score-lambda.svg")
    for part in ("translator", "autoencoder"):
        create_files(model_directory / part, "model.json", "weights.safetensors", "source.json")
    save_model(load_captioner(STARTER), model_directory)
    assert read_files(model_directory).keys() == read_files(STARTER).keys()


def test_model_without_styles_is_replaceable(model_directory):
    for style in load_captioner(model_directory).styles:
        stylecap.remove_style(model_directory, style.name)
    check_replaceable(model_directory)
    assert load_captioner(model_directory).styles == []


class FakeS3FileSystem(fs.SubTreeFileSystem):
    """A local directory that, like S3, needs no parent directories."""

    def open_output_stream(self, path, compression=None):
        self.create_dir(path.rpartition("/")[0])
        return super().open_output_stream(path, compression)

    def copy_file(self, source, target):
        self.create_dir(target.rpartition("/")[0])
        super().copy_file(source, target)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Its files are in `tmp_path / "bucket/model"`."""
    file_system = FakeS3FileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setenv("AWS_ENDPOINT_URL", "unused")
    monkeypatch.setattr(fs, "S3FileSystem", lambda **_: file_system)
    return S3Directory("s3://bucket/model")


@pytest.mark.parametrize("has_model", [False, True])
def test_bucket_with_foreign_file_is_not_replaced(bucket, tmp_path, has_model):
    if has_model:
        bucket.replace_contents(STARTER)
    create_files(directory := tmp_path / "bucket/model", "notes.txt")
    expected = read_files(directory)
    with pytest.raises(UserError, match=r"not a stylecap model|notes\.txt"):
        bucket.replace_contents(STARTER)
    assert read_files(directory) == expected


@pytest.mark.parametrize("has_model", [False, True])
def test_interrupted_upload_is_replaced(bucket, model_directory, tmp_path, monkeypatch, has_model):
    if has_model:
        bucket.replace_contents(STARTER)
    upload_files = S3Directory.upload_files

    def upload_with_missing_file(self, directory, names, marker_content):
        upload_files(self, directory, [*names, "missing"], marker_content)

    with monkeypatch.context() as patch, pytest.raises(UserError):
        patch.setattr(S3Directory, "upload_files", upload_with_missing_file)
        bucket.replace_contents(STARTER)
    stylecap.remove_style(model_directory, "humor")
    bucket.replace_contents(model_directory)
    assert read_files(tmp_path / "bucket/model") == read_files(model_directory)


def test_checkpoint_backup_deletes_only_superseded_checkpoints(bucket, tmp_path):
    create_files(tmp_path / "bucket/model", "checkpoint-1/state.pt", "notes.txt")
    create_files(tmp_path / "stage", "checkpoint-2/state.pt")
    bucket.upload_files(tmp_path / "stage", ["checkpoint-2/state.pt"], b"{}")
    assert bucket.list_file_signatures().keys() == {
        "checkpoint-2/state.pt",
        "notes.txt",
        "model.json",
    }


@pytest.fixture(params=["model", "link", "link/../model"])
def starter_path(request, model_directory, tmp_path, monkeypatch):
    """A relative path to a copy that substitutes for the packaged starter, and must not change."""
    monkeypatch.setattr(starter, "STARTER_DIRECTORY", model_directory)
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to(model_directory)
    yield Path(request.param)
    assert read_files(model_directory) == read_files(STARTER)


def test_add_style_to_starter_writes_to_a_copy(starter_path, tmp_path, monkeypatch):
    monkeypatch.setattr("stylecap.api.train", lambda settings: settings.out)
    assert (
        stylecap.add_style(starter_path, styles=["a.txt"])
        == tmp_path / "home/models/starter-fluent"
    )


def test_starter_is_rejected_as_an_output(starter_path, run_cli):
    Path("a.jpg").touch()
    shutil.copy(STARTER / "styles/humor.safetensors", "new.safetensors")
    for command in (
        ["add-style", starter_path, "--styles", "new.safetensors", "--out", starter_path],
        ["add-style", "--styles", "new.safetensors", "--out", starter_path / "inner"],
        ["caption", "a.jpg", "--output", starter_path / "captions.txt"],
    ):
        assert "is read-only" in run_cli(*command).stderr
    with pytest.raises(UserError, match="is read-only"):
        stylecap.remove_style(starter_path, "humor")
    with pytest.raises(UserError, match="is read-only"):
        check_overwrite(starter_path)
