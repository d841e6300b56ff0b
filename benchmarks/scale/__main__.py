"""Measure each interface at a base input size and at ten times that size.

docs/results.md describes the method.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, Literal, get_args

import aiohttp
import cyclopts
from inputs import InputGenerator
from measurement import (
    STYLECAP_EXECUTABLE,
    ResourceUsage,
    measure_command,
    measure_python,
    measure_stylecap,
    monitor_process_tree,
)

from stylecap.io.environment import override_environment
from stylecap.io.paths import get_home_directory

Part = Literal["photos", "books", "styles", "lines", "scores"]
Measurements = Iterator[tuple[str, ResourceUsage]]

# The input sizes at scale 1. The rows labeled "a tenth" use a tenth of them.
IMAGE_COUNT, BOOK_COUNT, STYLE_COUNT, PAIR_COUNT, RESULT_COUNT = 7000, 20, 5, 10_000, 4000
TRAIN_STEPS, ADD_STYLE_STEPS, WORKER_COUNT = 200, 100, 2
CLIENT_COUNT, PORT, LINES_PER_REQUEST = 32, 8765, 10
TINY_CAPTIONER = "backbone.size=42", "backbone.grid=1", "tagger.width=64", "decoder.width=64"
TINY_TRANSLATOR = "translator.width=64", "translator.layers=1"
CAPTION_JOB = Path(__file__).parents[2] / "jobs" / "caption.py"


def main(*parts: Part, data: Path, work: Path, times: tuple[int, ...] = (1, 10)) -> None:
    """Print the time and peak memory of each interface. Each part and scale has empty caches.

    Args:
        parts: The kinds of input to scale. The default is all.
        data: The directory that holds flickr8k/, styles/ and zh_en/.
        work: The directory for generated inputs and models.
        times: The scale factors of the input.
    """
    benchmarks = {
        "photos": measure_image_scaling,
        "books": measure_book_scaling,
        "styles": measure_style_scaling,
        "lines": measure_line_scaling,
        "scores": measure_score_scaling,
    }
    inputs = InputGenerator(data.resolve(), work.resolve())
    work.mkdir(parents=True, exist_ok=True)
    for part in parts or get_args(Part):
        cells_by_label: dict[str, list[str]] = {}
        for scale in times:
            with (
                tempfile.TemporaryDirectory(dir=work) as home_directory,
                override_environment(STYLECAP_HOME=home_directory),
            ):
                for label, usage in benchmarks[part](inputs, scale):
                    print(f"  {label}, {scale}x: {usage}", file=sys.stderr, flush=True)
                    cells_by_label.setdefault(label, []).append(str(usage))
        for label, cells in cells_by_label.items():
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


def measure_image_scaling(inputs: InputGenerator, scale: int) -> Measurements:
    """Measure the interfaces that read images, on `scale` times `IMAGE_COUNT`."""
    dataset = inputs.get_images(IMAGE_COUNT * scale)
    yield "`inspect` the captions", measure_stylecap("inspect", dataset / "captions.txt")
    yield "`train dln`", _train_captioner(dataset, inputs.work_directory / f"captioner-{scale}")
    model = _get_base_captioner(inputs)
    flags = "--model", model, "--output", get_home_directory() / "captions.txt"
    yield "`caption`", measure_stylecap("caption", dataset / "images", *flags)

    subset = inputs.get_images(IMAGE_COUNT // 10 * scale)
    images, captions = subset / "images", subset / "captions.txt"
    usage, _ = measure_command(sys.executable, CAPTION_JOB, images, "--model", model)
    yield "`jobs/caption.py`, a tenth", usage
    statement = "stylecap.load(argv[1]).caption(Path(argv[2]).iterdir())"
    yield "`.caption()`, a tenth", measure_python(statement, model, images)
    evaluate_flags = "--no-meteor", "--model", model, "--images", images, "--captions", captions
    yield "`evaluate --model`, a tenth", measure_stylecap("evaluate", *evaluate_flags)
    requests = map(_build_upload_request, images.iterdir())
    yield "`/v1/captions`, a tenth", _measure_endpoint(model, "/v1/captions", requests)


def measure_book_scaling(inputs: InputGenerator, scale: int) -> Measurements:
    """Measure the interfaces that read one style corpus, on `scale` times `BOOK_COUNT`."""
    books = inputs.get_books(BOOK_COUNT * scale)
    yield "`inspect` the books", measure_stylecap("inspect", books)
    flags = "--styles", books, "--out", get_home_directory() / "styled", "--steps", ADD_STYLE_STEPS
    yield "`add-style`", measure_stylecap("add-style", _get_base_captioner(inputs), *flags)


def measure_style_scaling(inputs: InputGenerator, scale: int) -> Measurements:
    """Measure training and captioning with `scale` times `STYLE_COUNT` styles."""
    dataset, model = inputs.get_images(IMAGE_COUNT // 10), inputs.work_directory / f"styled-{scale}"
    corpora = sorted(inputs.get_styles(STYLE_COUNT * scale).iterdir())
    yield "`train dln --styles`", _train_captioner(dataset, model, "--styles", *corpora)
    yield "`styles`", measure_stylecap("styles", model)
    images = sorted((dataset / "images").iterdir())[:100]
    usage = measure_stylecap("caption", *images, "--model", model, "--style", "all")
    yield f"`caption --style all`, {len(images)} images", usage
    yield "`caption`, one image", measure_stylecap("caption", images[0], "--model", model)


def measure_line_scaling(inputs: InputGenerator, scale: int) -> Measurements:
    """Measure the interfaces of a translator, on `scale` times `PAIR_COUNT` sentence pairs."""
    corpus = inputs.get_pairs(PAIR_COUNT * scale)
    yield "`train nmt`", _train_translator(corpus, inputs.work_directory / f"translator-{scale}")
    model = inputs.work_directory / "translator-1"
    if not model.exists():
        _train_translator(inputs.get_pairs(PAIR_COUNT), model)
    yield "`translate`", measure_stylecap("translate", corpus / "zh", "--model", model)

    subset = inputs.get_pairs(PAIR_COUNT // 10 * scale)
    statement = "stylecap.load(argv[1]).translate(Path(argv[2]).read_text().splitlines())"
    yield "`.translate()`, a tenth", measure_python(statement, model, subset / "zh")
    flags = "--model", model, "--source", subset / "zh", "--target", subset / "en"
    yield "`evaluate --source`, a tenth", measure_stylecap("evaluate", *flags)
    line_batches = batched((subset / "zh").read_text().splitlines(), LINES_PER_REQUEST)
    requests = ({"json": {"lines": lines}} for lines in line_batches)
    yield "`/v1/translations`, a tenth", _measure_endpoint(model, "/v1/translations", requests)


def measure_score_scaling(inputs: InputGenerator, scale: int) -> Measurements:
    """Measure stylecap's and pycocoevalcap's scoring of `scale` times `RESULT_COUNT` captions."""
    directory = inputs.get_results(RESULT_COUNT * scale)
    references, results = directory / "references.json", directory / "results.json"
    flags = "--no-meteor", "--json", "--captions", references, "--results", results
    usage, output = measure_command(STYLECAP_EXECUTABLE, "evaluate", *flags)
    yield "`evaluate --results`", usage
    peer_script = Path(__file__).with_name("peer_scores.py")
    usage, peer_output = measure_command(sys.executable, peer_script, references, results)
    yield "pycocoevalcap's script", usage
    actual, expected = json.loads(output)["plain"], json.loads(peer_output.splitlines()[-1])
    max_error = max(abs(actual[name] - value) for name, value in expected.items())
    print(f"  The {len(expected)} scores differ by at most {max_error:.0e}.", file=sys.stderr)


def _get_base_captioner(inputs: InputGenerator) -> Path:
    """Return the captioner of scale 1. Every scale uses it, so that only the input grows."""
    model = inputs.work_directory / "captioner-1"
    if not model.exists():
        _train_captioner(inputs.get_images(IMAGE_COUNT), model)
    return model


def _train_captioner(dataset: Path, output_directory: Path, *extra_flags: object) -> ResourceUsage:
    data_flags = "--images", dataset / "images", "--captions", dataset / "captions.txt"
    run_flags = _build_run_flags(output_directory, TINY_CAPTIONER)
    return measure_stylecap(
        "train", "dln", "--preset", "small", *data_flags, *run_flags, *extra_flags
    )


def _train_translator(corpus: Path, output_directory: Path) -> ResourceUsage:
    data_flags = "--source", corpus / "zh", "--target", corpus / "en"
    run_flags = _build_run_flags(output_directory, TINY_TRANSLATOR)
    return measure_stylecap("train", "nmt", *data_flags, *run_flags)


def _build_run_flags(output_directory: Path, overrides: Sequence[str]) -> list[object]:
    flags: list[object] = ["--workers", WORKER_COUNT, "--steps", TRAIN_STEPS]
    flags += ["--overwrite", "--out", output_directory]
    for override in overrides:
        flags += ["--set", override]
    return flags


def _build_upload_request(image_path: Path) -> dict[str, Any]:
    form = aiohttp.FormData()
    form.add_field("image", image_path.read_bytes(), filename=image_path.name)
    return {"data": form}


def _measure_endpoint(model: Path, route: str, requests: Iterator[dict[str, Any]]) -> ResourceUsage:
    """Return a server's usage, without its start-up, while closed-loop clients post `requests`."""

    async def run_client(session: aiohttp.ClientSession) -> None:
        for request in requests:
            async with session.post(route, **request) as response:
                await response.read()

    async def run_clients(url: str) -> None:
        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            await asyncio.gather(*(run_client(session) for _ in range(CLIENT_COUNT)))

    with _start_server(model) as (url, pid), monitor_process_tree(pid) as usage:
        asyncio.run(run_clients(url))
    return usage


@contextmanager
def _start_server(model: Path) -> Iterator[tuple[str, int]]:
    """Yield the URL and the process id of a server for `model`, once it is ready."""
    command = [str(STYLECAP_EXECUTABLE), "serve", "--port", str(PORT), "--model", str(model)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip(), server.pid
        finally:
            server.terminate()


if __name__ == "__main__":
    cyclopts.run(main)
