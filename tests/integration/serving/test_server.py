"""One `stylecap serve` process, tested through HTTP and a browser."""

import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

import stylecap
from stylecap.artifacts.mlflow_store import create_client
from stylecap.tracking.registry import register_model

MODEL_NAME = "<b>local"  # the page must show this as text


@pytest.fixture(scope="module")
def model_directory(small_model_directory, tmp_path_factory):
    return shutil.copytree(small_model_directory, tmp_path_factory.mktemp("served") / MODEL_NAME)


@pytest.fixture(scope="module")
def server(model_directory, build_nmt_settings, find_free_port):
    translator = f"zh-en={stylecap.train(build_nmt_settings())}"
    command = ["stylecap", "serve", "--port", str(find_free_port())]
    for model in (model_directory, "models:/shapes@champion", translator):
        command += ["--model", model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.url = process.stdout.readline().strip()
        try:
            assert process.url
            yield process
        finally:
            process.terminate()


@pytest.fixture
def post_image(server, test_images):
    """A function that posts the bytes `image`, by default a test image, with a `form`."""

    def post_form(image=None, headers=None, **form):
        files = {"image": test_images[0].read_bytes() if image is None else image}
        return requests.post(f"{server.url}/v1/captions", form, files=files, headers=headers)

    return post_form


def get_metric(server, name):
    """Return the value of the metric `name`, which has one sample."""
    families = text_string_to_metric_families(requests.get(f"{server.url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    (value,) = (sample.value for sample in samples if sample.name == name)
    return value


def test_invalid_requests_do_not_affect_concurrent_requests(
    post_image, small_captioner, test_images
):
    def send_request(index):
        image = test_images[index].read_bytes() if index % 6 else b"not an image"
        return post_image(image, style=["lyrics", "plain"] if index % 2 else "fairy_tales:0.5")

    responses = list(ThreadPoolExecutor(24).map(send_request, range(24)))
    assert [response.status_code for response in responses] == [422, 200, 200, 200, 200, 200] * 4
    matches = [
        entry["caption"] == small_captioner.caption(image, entry["style"])[0]
        for response, image in zip(responses, test_images, strict=False)
        for entry in response.json().get("captions", [])
    ]
    assert len(matches) == 32 and sum(matches) >= 30


def test_simultaneous_requests_are_merged_into_few_batches(server, test_images):
    """Each upload withholds its last byte until all have started, so that they arrive together."""
    request_count = 20
    form = {"image": test_images[0].read_bytes()}
    request = requests.Request("POST", f"{server.url}/v1/captions", files=form).prepare()
    batch_count = get_metric(server, "stylecap_batch_size_count")
    batched_request_count = get_metric(server, "stylecap_batch_size_sum")

    connections = [HTTPConnection(urlsplit(server.url).netloc) for _ in range(request_count)]
    for connection in connections:
        connection.request("POST", request.path_url, request.body[:-1], request.headers)
    for connection in connections:
        connection.send(request.body[-1:])
    for connection in connections:
        with closing(connection):
            assert connection.getresponse().status == 200

    assert get_metric(server, "stylecap_batch_size_sum") - batched_request_count == request_count
    assert get_metric(server, "stylecap_batch_size_count") - batch_count <= request_count / 4


def test_server_applies_and_validates_caption_options(post_image):
    (entry,) = post_image(candidates=3, max_words=7).json()["captions"]
    assert entry["candidates"][0] == entry["caption"] and 0 < entry["confidence"] <= 1
    assert all(len(text.split()) <= 7 for text in entry["candidates"])
    for form in ({"candidates": 0}, {"context": "Lisbon"}, {"keywords": ["mug"] * 101}):
        assert post_image(**form).status_code == 422


def test_server_translates_lines(server):
    lines = ["雪地上有一个红色的正方形和一个蓝色的圆形。", ""]
    response = requests.post(f"{server.url}/v1/translations", json={"lines": lines}).json()
    assert response["translations"] == ["A red square beside a blue circle on the snow.", ""]


def test_server_lists_models_and_routes(server):
    models = requests.get(f"{server.url}/v1/models").json()["models"]
    assert [model["name"] for model in models] == [MODEL_NAME, "shapes", "zh-en"]
    assert models[0]["styles"] == ["plain", "fairy_tales", "lyrics"]
    assert "/healthz" in requests.get(f"{server.url}/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_detail"),
    [
        ({"style": "lyric"}, 422, "closest is 'lyrics'"),
        ({"style": [f"lyrics:0.{index}" for index in range(65)]}, 422, "at most 64"),
        ({"model": "../../etc"}, 404, "no such captioner"),
        ({"headers": {"Host": "example.com"}}, 403, "localhost"),
        ({"headers": {"Origin": "http://localhost:1"}}, 403, "Origin"),
    ],
)
def test_error_response_states_reason(post_image, arguments, expected_status, expected_detail):
    response = post_image(**arguments)
    assert response.status_code == expected_status
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize(
    ("content_length", "expected_status"),
    [(10**9, b"413"), pytest.param(9, b"408", marks=pytest.mark.extended)],
)
def test_oversized_or_stalled_body_is_rejected(server, content_length, expected_status):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 60) as connection:
        headers = f"Host: localhost\r\nContent-Length: {content_length}"
        connection.sendall(f"POST /v1/translations HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
        assert connection.recv(99).split()[1] == expected_status


def test_styles_and_versions_roll_out_and_back_without_failed_requests(
    post_image, model_directory, wait_until
):
    def get_version(**form):
        response = post_image(**form)
        response.raise_for_status()
        return response.json()["version"]

    initial_version, style_path = get_version(), model_directory / "styles/verse.safetensors"
    shutil.copy(model_directory / "styles/lyrics.safetensors", style_path)
    wait_until(lambda: get_version() != initial_version)
    assert post_image(style="verse").ok
    style_path.unlink()
    wait_until(lambda: get_version() == initial_version)

    client, previous_uri = create_client(), get_version(model="shapes")
    champion = client.get_model_version_by_alias("shapes", "champion")
    new_uri = register_model(client, champion.run_id, "shapes@champion")
    wait_until(lambda: get_version(model="shapes") == new_uri)
    client.set_registered_model_alias("shapes", "champion", champion.version)
    wait_until(lambda: get_version(model="shapes") == previous_uri)


def test_page_captions_image_in_every_style_and_copies_caption(
    server, browser_page, small_captioner, test_images
):
    (expected_caption,) = small_captioner.caption(test_images[0])
    browser_page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    browser_page.goto(server.url)
    browser_page.set_input_files("#file-input", test_images[0])
    browser_page.get_by_label("Copy the plain caption").press("Enter")
    assert browser_page.evaluate("navigator.clipboard.readText()") == expected_caption
    expected_headings = ["plain", "fairy tales", "lyrics", "fairy tales + lyrics"]
    assert browser_page.locator("#captions h2").all_text_contents() == expected_headings
    assert browser_page.locator("#keywords li").all_inner_texts() == expected_caption.keywords
    assert browser_page.locator("#model option").first.text_content() == MODEL_NAME
    assert browser_page.get_by_label("Warnings").is_hidden()
    with browser_page.expect_response("**/captions") as response:
        browser_page.locator("#strength").press("Home")
    assert len({entry["caption"] for entry in response.value.json()["captions"]}) == 1

    warning = "<i>no word list</i> for this language"
    body = response.value.json() | {"warnings": [warning]}
    browser_page.route("**/captions", lambda route: route.fulfill(json=body))
    browser_page.set_input_files("#file-input", test_images[1])
    assert browser_page.locator("#warnings li").inner_text() == warning
    assert browser_page.get_by_label("Warnings").is_visible()


@pytest.mark.extended
def test_killed_replica_is_replaced(server, post_image, wait_until):
    descendants = psutil.Process(server.pid).children(recursive=True)
    (replica,) = (
        child for child in descendants if "stylecap:Endpoint" in " ".join(child.cmdline())
    )
    os.kill(replica.pid, signal.SIGKILL)
    assert wait_until(lambda: post_image().ok)


def test_non_loopback_host_requires_api_key_or_flag(run_cli):
    result = run_cli("serve", "--host", "0.0.0.0")
    assert result.returncode == 2 and "--no-api-key" in result.stderr
