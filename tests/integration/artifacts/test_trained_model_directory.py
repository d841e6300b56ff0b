"""The directory that a training run writes."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import stylecap
from stylecap.errors import OutputError


@pytest.fixture
def model_copy(small_model_directory, tmp_path):
    return shutil.copytree(small_model_directory, tmp_path / "copy")


def test_model_holds_no_pickle_and_no_local_path(small_model_directory, home_directory):
    paths = (path for path in small_model_directory.rglob("*") if path.is_file())
    files = {
        path.relative_to(small_model_directory).as_posix(): path.read_bytes() for path in paths
    }
    assert set(files) == {
        "model.json",
        "weights.safetensors",
        "tokenizer.json",
        "concepts.json",
        "usage.json",
        "photos.txt",
        "styles/fairy_tales.safetensors",
        "styles/lyrics.safetensors",
    }
    assert not any(str(home_directory.parent).encode() in content for content in files.values())
    assert len(json.loads(files["model.json"])["backbone"]["model"]["revision"]) == 40


def test_model_does_not_depend_on_the_home_directory(
    small_captioner, model_copy, test_images, tmp_path, monkeypatch
):
    expected = small_captioner.caption(test_images[:4], "all")
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "empty"))
    assert stylecap.load(model_copy, precision="fp32").caption(test_images[:4], "all") == expected


def test_model_is_replaced_only_with_overwrite(
    build_dln_settings, small_model_directory, model_copy
):
    (model_copy / "photos.txt").write_text("earlier")
    with pytest.raises(OutputError, match="`overwrite`"):
        stylecap.train(build_dln_settings({"out": model_copy}))
    assert (model_copy / "photos.txt").read_text() == "earlier"
    stylecap.train(build_dln_settings({"out": model_copy, "overwrite": True}))
    assert (model_copy / "photos.txt").read_text() == (
        small_model_directory / "photos.txt"
    ).read_text()


def test_overwrite_never_replaces_the_training_data(build_dln_settings, synthetic_dataset):
    with pytest.raises(OutputError, match="would replace"):
        stylecap.train(build_dln_settings({"out": synthetic_dataset.directory, "overwrite": True}))


def test_unreachable_hub_is_one_error_even_with_a_very_long_timeout(find_free_port, tmp_path):
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{find_free_port()}", "HF_HOME": str(tmp_path)}
    variables |= {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_OFFLINE": "0"}
    program = (
        "from stylecap.artifacts.hub import HubModel, constants;"
        "print(constants.HF_HUB_ETAG_TIMEOUT); HubModel.from_name('no/model')"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert int(result.stdout) < 2**31 / 1000
    assert "ArtifactError: cannot download no/model" in result.stderr
