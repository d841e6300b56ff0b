"""Compare offline and HTTP captioning with transformers' `generate`.

docs/benchmarks.md describes the method.
"""

import asyncio
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle, islice, product
from pathlib import Path
from statistics import median, quantiles
from typing import Annotated, Any, Literal, get_args

import cyclopts
import psutil
import torch
import transformers_peer
from clients import Request, Response, run_closed_loop, run_open_loop
from PIL import Image
from transformers_peer import TransformersCaptioner

import stylecap
from stylecap.data.readers.captions import read_captions
from stylecap.distributed.cluster import connect_to_ray, get_allocator_environment
from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.inference.captioner import Captioner
from stylecap.serving.batcher import REJECTION_COOLDOWN_SECONDS

Part = Literal["offline", "endpoint", "large", "overload", "plain-serve", "start"]

STYLECAP_EXECUTABLE = str(Path(sys.executable).with_name("stylecap"))
PORT, CLIENT_COUNT = 8765, 32
PEER_BATCH_SIZES = 32, 128
LATENCY_SAMPLE_COUNT, STARTUP_SAMPLE_COUNT = 7, 3
LARGE_IMAGE_SIZE = 8660, 5774  # 50 megapixels


def main(
    *parts: Part,
    images: Path,
    captions: Path,
    model: str | None = None,
    max_images: Annotated[int, cyclopts.Parameter(name="--photos")] = 128,
    minutes: float = 10,
) -> None:
    """Print the throughput, latency and memory of captioning.

    Args:
        parts: The measurements to make. The default is all.
        images: The image directory.
        captions: The reference captions, which also select the images.
        model: The default is the starter. `offline` and `plain-serve` require a keyword-lm model.
        max_images: The number of images to caption.
        minutes: The duration of `overload`.
    """
    parts = parts or get_args(Part)
    records, captioner = read_captions(captions)[:max_images], _load_captioner(model)
    if captioner.artifact.model_type != "keyword_lm":
        print(
            "offline and plain-serve are skipped: their peer needs a keyword-lm model as --model."
        )
        parts = tuple(part for part in parts if part not in ("offline", "plain-serve"))
    image_paths = [images / record.name for record in records]
    specs = cycle(captioner.parse_style_specs("all"))
    requests = [Request(path.read_bytes(), next(specs)) for path in image_paths]
    model_flags = ["--model", model] if model else []
    if "offline" in parts:
        evaluator = CaptionEvaluator([record.captions for record in records], "en")
        compare_offline(captioner, image_paths, evaluator)
    if {"endpoint", "large", "overload"} & set(parts):
        measure_mixed_styles(captioner, image_paths)
        with _start_server(model_flags) as (url, server):
            throughput = measure_endpoint(url, requests)
            if "overload" in parts:
                measure_overload(url, server, requests, 2 * throughput, 60 * minutes)
            if "large" in parts:
                measure_large_images(url, server, image_paths[0])
    if "plain-serve" in parts:
        measure_plain_serve(model, requests[:CLIENT_COUNT])
    if "start" in parts:
        measure_startup(["--help"])
        measure_startup(["caption", str(image_paths[0]), *model_flags])


def compare_offline(
    captioner: Captioner, image_paths: list[Path], evaluator: CaptionEvaluator
) -> None:
    """Time each system as it encodes the images, then captions them plain and in one style."""
    specs = ["plain", *captioner.styles[:1]]
    systems: dict[str, Captioner] = {"stylecap": captioner}
    for batch_size in PEER_BATCH_SIZES:
        systems[f"generate, {batch_size}"] = TransformersCaptioner(captioner, batch_size)
    print("| | Images encoded/s | Captions decoded/s | Captions/s, end to end | Plain CIDEr |")
    print("|---|---|---|---|---|")
    for name, system in systems.items():
        system.caption(image_paths[:2])  # warmup
        encode_seconds, requests = _time_call(system.prepare_requests_from_images, image_paths)
        styled_requests = [(request, spec) for spec, request in product(specs, requests)]
        decode_seconds, captions = _time_call(system.generate, styled_requests)
        scores = evaluator.compute_scores("plain", captions[: len(image_paths)], java=False)
        values = (
            len(image_paths) / encode_seconds,
            len(captions) / decode_seconds,
            len(captions) / (encode_seconds + decode_seconds),
            100 * float(scores["cider"]),
        )
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def measure_mixed_styles(captioner: Captioner, image_paths: list[Path]) -> None:
    """Print the offline throughput on the endpoint's workload: one style per image, in rotation."""
    captioner.caption(image_paths[:8])  # warmup
    start_time = time.monotonic()
    requests = captioner.prepare_requests_from_images(image_paths)
    captioner.generate(zip(requests, cycle(captioner.parse_style_specs("all"))))
    seconds = time.monotonic() - start_time
    print(f"offline, mixed styles: {len(image_paths) / seconds:.1f} images/s")


def measure_endpoint(url: str, requests: list[Request], label: str = "endpoint") -> float:
    """Print the latency of one client and the throughput of many, and return that throughput."""
    serial_responses = asyncio.run(run_closed_loop(url, requests[:LATENCY_SAMPLE_COUNT], 1))
    seconds, responses = _time_call(asyncio.run, run_closed_loop(url, requests, CLIENT_COUNT))
    assert {response.status for response in responses} == {200}, _count_statuses(responses)
    latency = median(response.latency_seconds for response in serial_responses)
    throughput = len(responses) / seconds
    print(f"{label}, one image: {latency:.2f} s")
    print(f"{label}, {CLIENT_COUNT} clients: {throughput:.1f} requests/s", flush=True)
    return throughput


def measure_overload(
    url: str,
    server: psutil.Process,
    requests: list[Request],
    requests_per_second: float,
    duration_seconds: float,
) -> None:
    """Apply open-loop load, a tenth of it invalid, in two halves so that memory growth shows."""
    invalid_requests = cycle(
        [Request(b"not an image", "plain"), Request(requests[0].image, "no such style")]
    )
    workload = (
        request if index % 10 else next(invalid_requests)
        for index, request in enumerate(cycle(requests))
    )
    for _ in range(2):
        half = islice(workload, int(requests_per_second * duration_seconds / 2))
        seconds, responses = _time_call(asyncio.run, run_open_loop(url, half, requests_per_second))
        latencies = [response.latency_seconds for response in responses if response.status == 200]
        print(
            f"overload: {_count_statuses(responses)}, {len(latencies) / seconds:.1f} successes/s, "
            f"p99 {quantiles(latencies, n=100)[-1]:.1f} s, {_get_memory_gigabytes(server):.2f} GB"
        )


def measure_large_images(url: str, server: psutil.Process, image_path: Path) -> None:
    """Print the peak memory when each client uploads an image of `LARGE_IMAGE_SIZE`.

    A JPEG can be decoded at a reduced resolution, and a PNG cannot.
    """

    async def send_and_monitor(requests: list[Request]) -> tuple[list[Response], float]:
        task = asyncio.create_task(run_closed_loop(url, requests, CLIENT_COUNT))
        peak_gigabytes = 0.0
        while True:
            await asyncio.wait([task], timeout=0.1)
            if task.done():
                return task.result(), peak_gigabytes
            peak_gigabytes = max(peak_gigabytes, _get_memory_gigabytes(server))

    for image_format in ("JPEG", "PNG"):
        buffer = BytesIO()
        with Image.open(image_path) as image:
            image.resize(LARGE_IMAGE_SIZE, Image.Resampling.NEAREST).save(buffer, image_format)
        time.sleep(REJECTION_COOLDOWN_SECONDS)  # until the server admits a burst again
        requests = [Request(buffer.getvalue(), "plain")] * CLIENT_COUNT
        responses, peak_gigabytes = asyncio.run(send_and_monitor(requests))
        print(f"large, {image_format}: {_count_statuses(responses)}, {peak_gigabytes:.2f} GB")


def measure_plain_serve(model: str | None, requests: list[Request]) -> None:
    """Measure a Ray Serve deployment of the transformers baseline, without batching."""
    with connect_to_ray():
        import ray  # after `connect_to_ray` has set the variables that Ray reads on import
        from ray import serve

        cpu_count = int(ray.cluster_resources()["CPU"])

        class UnbatchedEndpoint:
            def __init__(self) -> None:
                torch.set_num_threads(cpu_count)
                self._captioner = TransformersCaptioner(_load_captioner(model), batch_size=1)

            async def __call__(self, request: Any) -> str:
                form = await request.form()
                (caption,) = self._captioner.caption(await form["image"].read(), form["style"])
                return str(caption)

        ray.cloudpickle.register_pickle_by_value(transformers_peer)
        runtime_env = {"env_vars": get_allocator_environment()}
        actor_options = {"num_cpus": cpu_count, "runtime_env": runtime_env}
        serve.start(http_options={"host": "127.0.0.1", "port": PORT})
        serve.run(serve.deployment(UnbatchedEndpoint, ray_actor_options=actor_options).bind())
        measure_endpoint(f"http://127.0.0.1:{PORT}", requests, "plain Serve")


def measure_startup(arguments: Sequence[str]) -> None:
    """Print the median wall-clock time of the `stylecap` command with `arguments`."""
    command = [STYLECAP_EXECUTABLE, *arguments]
    samples = [_time_call(subprocess.check_output, command)[0] for _ in range(STARTUP_SAMPLE_COUNT)]
    print(f"stylecap {arguments[0]}: {median(samples):.2f} s")


def _load_captioner(model: str | None) -> Captioner:
    captioner = stylecap.load(model)
    if not isinstance(captioner, Captioner):
        raise SystemExit(f"--model must be a captioner, but {model} is a translator.")
    return captioner


def _time_call[Result](function: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    start_time = time.monotonic()
    result = function(*arguments)
    return time.monotonic() - start_time, result


@contextmanager
def _start_server(flags: Sequence[str]) -> Iterator[tuple[str, psutil.Process]]:
    """Yield the URL and the process of `stylecap serve` with `flags`, once it is ready."""
    command = [STYLECAP_EXECUTABLE, "serve", "--port", str(PORT), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def _count_statuses(responses: Sequence[Response]) -> dict[int, int]:
    return dict(Counter(response.status for response in responses))


def _get_memory_gigabytes(server: psutil.Process) -> float:
    """Return the summed resident set size of the Ray processes that `server` started."""
    return sum(child.memory_info().rss for child in server.children(recursive=True)) / 1e9


if __name__ == "__main__":
    cyclopts.run(main)
