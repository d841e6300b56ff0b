"""Models and checkpoints on a real S3 server, SeaweedFS."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest
from pyarrow import fs

import stylecap
from stylecap import UserError
from stylecap.io.s3 import S3Directory
from stylecap.training.trainer import Trainer

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed`"),
]

SOURCE_TEXT = "雪地上有一个红色的正方形和一个蓝色的圆形。"


@pytest.fixture(scope="module", autouse=True)
def s3_server(find_free_port, wait_until, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("s3"), find_free_port()
    address = f"http://127.0.0.1:{port}"
    user = {
        "name": "u",
        "credentials": [{"accessKey": "a", "secretKey": "s"}],
        "actions": ["Admin"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    ports = {
        f"{part}.port{grpc}": find_free_port()
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    }
    flags = ports | {"s3.port": port, "s3.config": "s3.json", "dir": ".", "ip": "127.0.0.1"}
    flags |= {"ip.bind": "127.0.0.1", "master.volumeSizeLimitMB": 64, "master.telemetry": "false"}
    flags |= {"s3.port.iceberg": 0}
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    variables = {"ENDPOINT_URL": address, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "s"}
    variables |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}

    def has_bucket():
        with suppress(OSError):
            fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True).create_dir(
                "runs"
            )
            return True

    with subprocess.Popen(command, cwd=directory) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(f"AWS_{name}", value)
        try:
            wait_until(has_bucket, 90)
            yield
        finally:
            server.kill()


def test_model_on_s3_survives_an_interrupted_replacement(
    build_nmt_settings, monkeypatch, home_directory
):
    def train(**overrides):
        return stylecap.train(
            build_nmt_settings({"out": "s3://runs/model", "steps": 60} | overrides)
        )

    expected = stylecap.load(train()).translate(SOURCE_TEXT)
    with pytest.raises(UserError, match="`overwrite`"):
        train()
    upload_files = S3Directory.upload_files

    def upload_with_missing_file(self, directory, names, marker_content):
        upload_files(self, directory, [*names, "missing"], marker_content)

    with monkeypatch.context() as patch, pytest.raises(UserError):
        patch.setattr(S3Directory, "upload_files", upload_with_missing_file)
        train(overwrite=True, steps=1)
    assert stylecap.load("s3://runs/model").translate(SOURCE_TEXT) == expected
    assert stylecap.load(train(overwrite=True, steps=1)).translate(SOURCE_TEXT) != expected
    assert not any(home_directory.glob("uploads/*"))


def test_run_resumes_from_s3_without_local_checkpoints(
    build_nmt_settings, tmp_path, monkeypatch, stylecap_logs
):
    monkeypatch.setenv("STYLECAP_HOME", str(home := tmp_path))
    overrides = {"steps": 30, "seed": 7, "checkpoint_seconds": 0}
    expected_weights = (
        stylecap.train(build_nmt_settings(overrides)) / "weights.safetensors"
    ).read_bytes()
    overrides["checkpoints"], step = "s3://runs/checkpoints", Trainer._run_step
    shutil.rmtree(home / "stages")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer,
            "_run_step",
            lambda trainer: step(trainer) if trainer._state.step < 20 else 1 / 0,
        )
        stylecap.train(build_nmt_settings(overrides))
    shutil.rmtree(home / "stages")
    resumed = stylecap.train(build_nmt_settings(overrides))
    assert "resuming from step 20" in stylecap_logs.text
    assert (resumed / "weights.safetensors").read_bytes() == expected_weights
