"""MLflow runs, the registry, pyfunc models and error messages, against real stores."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock

import mlflow
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException, RestException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import stylecap
from stylecap.artifacts.mlflow_store import (
    create_client,
    get_experiment_id,
    get_tracking_uri,
    open_mlflow_client,
)
from stylecap.errors import TrackingError
from stylecap.tracking.mlflow_logger import MlflowLogger
from stylecap.tracking.registry import register_model


@contextmanager
def run_server(command, url, wait_until):
    def is_healthy():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health").ok

    with subprocess.Popen([*map(str, command)], start_new_session=True) as process:
        try:
            wait_until(is_healthy)
            yield process
        finally:
            kill_process_group(process)


def kill_process_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def find_run(client, output_directory):
    (run,) = client.search_runs([get_experiment_id(client)], f"params.out = '{output_directory}'")
    return run


def test_run_records_settings_provenance_metrics_captions_and_model(
    small_model_directory, tmp_path
):
    client = create_client()
    run = find_run(client, small_model_directory)
    assert (run.info.status, run.data.params["preset"]) == ("FINISHED", "small")
    assert run.data.tags.keys() >= {"data.captions", "data.images", "stylecap.code"}
    assert run.data.metrics.keys() >= {"decoder/tokens_per_second", "decoder/memory_gb"}
    history = client.get_metric_history(run.info.run_id, "decoder/train/loss/lyrics")
    history.sort(key=lambda metric: metric.step)
    assert history[-1].value < history[0].value / 4
    artifact_directory = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path)))
    table = json.loads((artifact_directory / "captions.json").read_text())
    assert table["columns"] == ["photo", "plain", "fairy_tales", "lyrics"]
    assert not list(artifact_directory.rglob("*.pkl"))
    assert stylecap.load(f"runs:/{run.info.run_id}/model").styles == ["fairy_tales", "lyrics"]


def test_registered_model_loads_by_alias_and_as_a_pyfunc(
    small_model_directory, run_cli, test_images, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", get_tracking_uri())
    image_path, styles = test_images[0], ["plain", "lyrics"]
    expected = stylecap.load(small_model_directory).caption(image_path, styles)
    frame = pd.DataFrame({"image": [image_path.read_bytes()] * 2, "style": styles})
    model = mlflow.pyfunc.load_model("models:/shapes@champion")
    assert model.predict(frame)["caption"].tolist() == expected
    assert model.predict(frame[["image"]])["caption"].tolist() == expected[:1] * 2
    result = run_cli("caption", image_path, "--model", "models:/shapes@champion")
    assert result.stdout == f"{expected[0]}\n"
    assert run_cli("caption", image_path, "--model", "models:/shapes@none").returncode == 2


def test_logged_format_1_model_loads_by_alias_and_as_a_pyfunc(
    extract_tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", get_tracking_uri())
    model_directory, artifact_directory = extract_tiny_model("nmt_small"), tmp_path / "model"
    # These are the arguments with which version 0.1.0 logged a translator.
    mlflow.pyfunc.save_model(
        str(artifact_directory),
        loader_module="stylecap.tracking.registry",
        signature=ModelSignature(
            Schema([ColSpec("string", "text")]), Schema([ColSpec("string", "translation")])
        ),
        pip_requirements=["stylecap==0.1.0"],
    )
    shutil.copytree(model_directory, artifact_directory, dirs_exist_ok=True)
    client = create_client()
    run_id = client.create_run(get_experiment_id(client)).info.run_id
    client.log_artifacts(run_id, str(artifact_directory), "model")
    register_model(client, run_id, "format-1@old")

    texts = ["草地上有一个红色的正方形。"]
    expected = stylecap.load(model_directory).translate(texts)
    assert stylecap.load("models:/format-1@old").translate(texts) == expected
    model = mlflow.pyfunc.load_model("models:/format-1@old")
    assert model.predict(pd.DataFrame({"text": texts}))["translation"].tolist() == expected


@pytest.mark.parametrize("failing_method", ["log_artifacts", "create_model_version"])
def test_failed_registration_is_an_error_that_locates_the_model(
    failing_method, build_nmt_settings, monkeypatch
):
    error = MlflowException.invalid_parameter_value("rejected by the store")
    monkeypatch.setattr(mlflow.MlflowClient, failing_method, Mock(side_effect=error))
    settings = build_nmt_settings({"steps": 2, "register": "rejected"})
    client = create_client()
    with pytest.raises(TrackingError, match="rejected by the store") as error_info:
        stylecap.train(settings)
    assert f"saved in {settings.out}" in str(error_info.value)
    assert stylecap.load(settings.out).languages == ("zh", "en")
    # The second case resumes the failed run of the first.
    (run,) = client.search_runs([get_experiment_id(client)], "params.register = 'rejected'")
    assert run.info.status == "FAILED"
    assert not client.search_model_versions("name = 'rejected'")


def test_unreachable_server_is_an_error_before_training(
    build_nmt_settings, find_free_port, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(TrackingError, match="Check MLFLOW_TRACKING_URI") as error_info:
        stylecap.train(build_nmt_settings())
    assert isinstance(error_info.value.__cause__, MlflowException)


def test_unsupported_tracking_uri_is_an_error_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unsupported://user:secret@127.0.0.1/mlflow")
    with pytest.raises(TrackingError) as error_info, open_mlflow_client("connect") as client:
        get_experiment_id(client)
    assert "Set MLFLOW_TRACKING_URI" in str(error_info.value)
    assert "secret" not in str(error_info.value)


def test_missing_model_error_does_not_mention_the_tracking_uri():
    with pytest.raises(TrackingError, match=r"cannot fetch models:/absent/1: .*not found") as info:
        stylecap.load("models:/absent/1")
    assert "Check" not in str(info.value)
    assert info.value.__cause__.error_code == "RESOURCE_DOES_NOT_EXIST"


def test_authorization_error_names_the_credential_variables():
    with pytest.raises(TrackingError, match="MLFLOW_TRACKING_TOKEN"), open_mlflow_client("connect"):
        raise RestException({"error_code": "PERMISSION_DENIED", "message": "denied"})


def test_programming_error_is_not_reported_as_a_tracking_error():
    with pytest.raises(KeyError), open_mlflow_client("connect"):
        raise KeyError


@pytest.fixture
def postgresql_uri(find_free_port):
    """The URI of a new PostgreSQL server, which refuses to run as root."""
    if not (initdb := shutil.which("initdb")):
        pytest.skip("requires PostgreSQL's programs on the PATH")
    prefix = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []
    port = find_free_port()
    directory = subprocess.check_output([*prefix, "mktemp", "-d"], text=True).strip()
    init_command = [*prefix, initdb, "-D", directory, "-U", "mlflow", "-A", "trust"]
    subprocess.run(init_command, check=True, cwd="/")
    pg_ctl = [*prefix, Path(initdb).resolve().with_name("pg_ctl"), "-D", directory, "-w"]
    subprocess.run([*pg_ctl, "-o", f"-p {port} -h 127.0.0.1 -k {directory}", "start"], check=True)
    yield f"postgresql+psycopg://mlflow@127.0.0.1:{port}/postgres"
    subprocess.run([*pg_ctl, "-m", "immediate", "stop"], check=True)
    shutil.rmtree(directory)


@pytest.mark.extended
def test_postgresql_server_records_a_run_and_its_crash_does_not_affect_the_model(
    postgresql_uri, build_nmt_settings, find_free_port, wait_until, tmp_path, monkeypatch
):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    command = ["mlflow", "server", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", postgresql_uri, "--artifacts-destination", tmp_path]
    with run_server(command, url, wait_until) as server:
        expected_directory = stylecap.train(
            build_nmt_settings({"seed": 1, "register": "zh-en@live"})
        )
        assert stylecap.load("models:/zh-en@live").languages == ("zh", "en")
        log_curves = MlflowLogger.log_curves

        def kill_server_and_log_curves(*arguments):
            kill_process_group(server)
            log_curves(*arguments)

        monkeypatch.setattr(MlflowLogger, "log_curves", kill_server_and_log_curves)
        monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "home"))  # so that it trains again
        directory = stylecap.train(build_nmt_settings({"seed": 1}))
        assert server.poll() == -signal.SIGKILL

    weights, expected_weights = (
        (path / "weights.safetensors").read_bytes() for path in (directory, expected_directory)
    )
    assert weights == expected_weights
    assert stylecap.load(directory).translate("雪地上有一个红色的正方形和一个蓝色的圆形。") == [
        "A red square beside a blue circle on the snow."
    ]


@pytest.mark.extended
def test_ui_shows_the_caption_table(
    small_model_directory, browser_page, find_free_port, wait_until
):
    port, client = find_free_port(), create_client()
    url, run = f"http://127.0.0.1:{port}", find_run(client, small_model_directory).info
    with run_server(["stylecap", "ui", "--port", port], url, wait_until):
        browser_page.goto(f"{url}/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts")
        browser_page.get_by_text("captions.json").first.click()
        assert browser_page.get_by_text(re.compile("beside|There is")).first.inner_text()


def test_interrupted_creation_of_the_default_store_leaves_no_database(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mlflow.store.db.utils._upgrade_db", Mock(side_effect=KeyboardInterrupt))
        create_client()
    assert not (tmp_path / "mlflow.db").exists()
    client = create_client()
    assert client.create_run(get_experiment_id(client)).info.status == "RUNNING"
