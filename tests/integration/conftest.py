"""Fixtures that train models, start Ray or open a browser."""

import re
import shutil
import socket
import subprocess
from contextlib import suppress
from random import SystemRandom

import pytest
from tiny_models import save_language_model, save_matcher, save_vlm

import stylecap
from stylecap.cli import train_dln, train_nmt
from stylecap.config import DlnSettings, NmtSettings, merge_settings, parse_settings
from stylecap.data.readers.captions import read_captions
from stylecap.data.synthetic.scenes import BACKGROUNDS, COLORS, SHAPES
from stylecap.distributed.cluster import connect_to_ray
from stylecap.recipes import captioning
from stylecap.training.runner import CheckpointingRunner, LocalExecutor


@pytest.fixture(scope="session")
def extract_facts():
    """A function that returns the colors, shapes and background that a text names, in order."""
    pattern = re.compile(rf"\b(?:{'|'.join([*COLORS, *SHAPES, *BACKGROUNDS])})\b")
    return lambda text: pattern.findall(text.lower())


@pytest.fixture(scope="session")
def expected_facts(synthetic_dataset, extract_facts):
    """The facts of each of `test_images`."""
    images = read_captions(synthetic_dataset.directory / "test.en.txt")
    return [extract_facts(image.captions[0]) for image in images]


@pytest.fixture(scope="session")
def build_dln_settings(home_directory, tmp_path_factory):
    """A function that returns settings for the synthetic dataset, by default with `workers=0`."""

    def build_settings(overrides=None):
        defaults = {"workers": 0, "out": tmp_path_factory.mktemp("run") / "model"}
        values = train_dln.apply_synthetic_defaults(merge_settings(defaults, overrides or {}))
        return parse_settings(DlnSettings, values)

    return build_settings


@pytest.fixture(scope="session")
def build_nmt_settings(home_directory, tmp_path_factory):
    """`build_dln_settings` for a translator."""

    def build_settings(overrides=None):
        defaults = {"workers": 0, "out": tmp_path_factory.mktemp("run") / "model"}
        values = train_nmt.apply_synthetic_defaults(merge_settings(defaults, overrides or {}))
        return parse_settings(NmtSettings, values)

    return build_settings


@pytest.fixture(scope="session")
def build_paper_settings(build_dln_settings):
    """`build_dln_settings` for a narrow model of the preset `paper`."""
    defaults = {
        "preset": "paper",
        "backbone": {"name": "timm/resnet18.a1_in1k", "size": 96},
        "decoder": {"width": 96, "batch": 32, "learning_rate": 1e-2, "dropout": 0.1},
        "writing.sentences": 300,
        "calibration.photos": 0,
    }
    return lambda overrides: build_dln_settings(defaults | overrides)


@pytest.fixture(scope="session")
def build_fluent_settings(build_dln_settings, tmp_path_factory):
    """`build_dln_settings` for the preset `fluent` without styles, on tiny random models."""
    directory = tmp_path_factory.mktemp("pretrained")
    defaults = {
        "base_model": save_vlm(directory / "vlm", "idefics3"),
        "base": {
            "matcher": save_matcher(directory / "matcher"),
            "learning_rate": 0.05,
            "held_out": 8,
        },
        "decoder": {"language_model": save_language_model(directory / "lm")},
        "styles": [],
        "precision": "fp32",
    }
    return lambda overrides: build_dln_settings(merge_settings(defaults, overrides))


@pytest.fixture(scope="session")
def fluent_model_directory(build_fluent_settings):
    overrides = {"steps": 200, "lora_rank": 16, "lora_rate": 0.2, "batch": 2}
    return stylecap.train(build_fluent_settings({"base": overrides, "register": "fluent"}))


@pytest.fixture(scope="session")
def fluent_captioner(fluent_model_directory):
    return stylecap.load(fluent_model_directory, precision="fp32")


@pytest.fixture(scope="session")
def prepare_captioning():
    """A function that returns the prepared tasks of a captioner's settings, without training."""
    return lambda settings: captioning.prepare(settings, CheckpointingRunner(LocalExecutor()))


@pytest.fixture(scope="session")
def small_model_directory(build_dln_settings):
    return stylecap.train(build_dln_settings({"register": "shapes@champion"}))


@pytest.fixture(scope="session")
def small_captioner(small_model_directory):
    return stylecap.load(small_model_directory, precision="fp32")


@pytest.fixture(scope="session")
def paper_model_directory(build_paper_settings):
    return stylecap.train(build_paper_settings({"steps": 300}))


@pytest.fixture(scope="module")
def ray_cluster(home_directory):
    with connect_to_ray():
        yield


@pytest.fixture
def browser_page():
    """A page in headless Chromium. An error in its script fails the test."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("requires chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture(scope="session")
def find_free_port():
    """A function that returns a port below the ephemeral range, from which Ray takes its own."""

    def find_port():
        for port in SystemRandom().sample(range(20_000, 22_000), 100):
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port
        pytest.fail("no port is free")

    return find_port


@pytest.fixture(scope="session")
def isolated_network_prefix():
    """The arguments that run a command in a network namespace with only a loopback interface."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*prefix, "-", "true"]).returncode:
        pytest.skip("requires unshare, ip and network namespaces")
    return [*prefix, "-"]
