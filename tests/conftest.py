"""Fixtures for all tests. Those that train a model or start Ray are in integration/conftest.py."""

import logging
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
import torch
from hypothesis import settings as hypothesis_settings

from stylecap.cli import main
from stylecap.data.synthetic import load_synthetic_dataset

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis_settings.load_profile("quick")

SHARED_MODEL_FIXTURES = "small_model_directory", "paper_model_directory", "fluent_model_directory"
SLOWEST_GROUPS = (
    "small_model_directory",
    "test_training",
    "test_processes",
    "test_pivot",
    "test_presets",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each file, or all users of a shared model, in one process. Start the slowest first."""

    def get_group(item):
        shared = (name for name in SHARED_MODEL_FIXTURES if name in item.fixturenames)
        return next(shared, item.path.stem)

    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_group(item)))
    items.sort(key=lambda item: (*SLOWEST_GROUPS, get_group(item)).index(get_group(item)))


@pytest.fixture(scope="session", autouse=True)
def home_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STYLECAP_HOME", str(directory))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        yield directory


@pytest.fixture(scope="session")
def synthetic_dataset(home_directory):
    return load_synthetic_dataset()


@pytest.fixture(scope="session")
def test_images(synthetic_dataset):
    return synthetic_dataset.list_images("test")


@pytest.fixture(scope="session")
def extract_tiny_model(tmp_path_factory):
    """A function that returns a new copy of a trained model in fixtures/format_1/models/."""

    def extract_model(name):
        directory = tmp_path_factory.mktemp("tiny") / name
        archive_path = Path(__file__).parent / "fixtures/format_1/models" / f"{name}.tar.xz"
        with tarfile.open(archive_path) as archive:
            archive.extractall(directory, filter="data")
        return directory

    return extract_model


@pytest.fixture(scope="session")
def wait_until():
    """A function that polls `condition` until it is true, and returns its value."""

    def poll_condition(condition, timeout_seconds=240):
        deadline = time.monotonic() + timeout_seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return result

    return poll_condition


@pytest.fixture
def two_threads():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(previous_count)


@pytest.fixture
def real_data_directory():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data is not in ../shared/data")
    return directory


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """A function that runs a command in this process, and returns its `CompletedProcess`."""
    monkeypatch.setattr(logging.getLogger("stylecap"), "handlers", [])

    def run_command(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            exit_status = 0
        except SystemExit as error:
            exit_status = error.code
        return subprocess.CompletedProcess(arguments, exit_status, *capsys.readouterr())

    return run_command


@pytest.fixture
def stylecap_logs(caplog, monkeypatch):
    """`caplog` for the `stylecap` logger, even after a command has replaced its handlers."""
    monkeypatch.setattr(logging.getLogger("stylecap"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "stylecap")
    return caplog
