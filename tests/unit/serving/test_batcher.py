"""Batching and admission control, with stub models and no Ray cluster."""

import asyncio
import math
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from fastapi import HTTPException

from stylecap.config.caption_options import CaptionOptions
from stylecap.serving import batcher
from stylecap.serving.batcher import (
    BURST_SIZE,
    MAX_BATCH_SECONDS,
    MAX_QUEUE_WAIT_SECONDS,
    REJECTION_COOLDOWN_SECONDS,
    AdmissionController,
    Phase,
    RequestBatcher,
)


class StubModel:
    """A captioner and translator whose outputs identify their inputs, and that records batches."""

    def __init__(self, name):
        self.name, self.batch_sizes = name, []

    def encode_images(self, pixels):
        return torch.from_numpy(np.stack(pixels))

    def prepare_requests(self, features, options):
        return [f"{options.context}{image_id}" for image_id in features.tolist()]

    def generate(self, requests):
        return self.translate(f"{image_id} {spec}" for image_id, spec in requests)

    def translate(self, lines):
        outputs = [f"{self.name} {line}" for line in lines]
        self.batch_sizes.append(len(outputs))
        return outputs


@pytest.fixture(scope="module")
def run_concurrently():
    """A function that returns the results of `calls`, functions of a batcher, and the batch sizes.

    All tests share one event loop, since `serve.batch` binds its queues to the first that it sees.
    """

    async def run_calls(calls):
        async def run_call(call):
            with admission.admit_request():
                return await call(request_batcher)

        admission, request_counts = AdmissionController(), []
        request_batcher = RequestBatcher(admission, request_counts.append)
        results = await asyncio.wait_for(asyncio.gather(*map(run_call, calls)), 30)
        return results, request_counts

    replica_context = Mock(**{"_deployment_config.max_ongoing_requests": math.inf})
    with (
        patch("ray.serve.get_replica_context", lambda: replica_context),
        asyncio.Runner() as runner,
    ):
        yield lambda calls: runner.run(run_calls(calls))


def build_caption_call(model, image_id, specs, context=""):
    pixels, options = np.array(image_id), CaptionOptions(context=context)
    return lambda request_batcher: request_batcher.caption(model, pixels, specs, options)


def test_each_request_in_a_batch_keeps_its_own_options(run_concurrently):
    model = StubModel("m")
    calls = [build_caption_call(model, index, ["plain"], text) for index, text in enumerate("aba")]
    results, _ = run_concurrently(calls)
    assert results == [["m a0 plain"], ["m b1 plain"], ["m a2 plain"]]


def count_admitted_requests(admission):
    """Admit requests until one is rejected, release them, and return their number."""
    with ExitStack() as pending_requests, pytest.raises(HTTPException, match="503") as rejection:
        for _ in range(1000):
            pending_requests.enter_context(admission.admit_request())
            admitted_count = admission.pending_count
    assert rejection.value.headers == {"Retry-After": "2"}
    return admitted_count


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(batcher, "time", clock)
    return clock


@pytest.fixture
def admission(clock):
    """A controller that has measured a speed at which 8 requests fit in `MAX_BATCH_SECONDS`."""
    admission = AdmissionController()
    for phase in Phase:
        with admission.measure_batch(phase, BURST_SIZE):
            clock.seconds += BURST_SIZE * MAX_BATCH_SECONDS / 8.5 / len(Phase)
    return admission


def test_concurrent_caption_requests_share_one_generation_call(run_concurrently):
    model = StubModel("model")
    specs = [["plain"], ["humor", "plain"], ["lyrics", "humor", "plain"]] * 4
    calls = [build_caption_call(model, index, specs[index]) for index in range(12)]
    results, request_counts = run_concurrently(calls)
    assert results == [[f"model {index} {spec}" for spec in specs[index]] for index in range(12)]
    assert (request_counts, model.batch_sizes) == ([12], [24])


def test_generation_waits_for_images_that_arrive_during_encoding(run_concurrently):
    async def caption_late(request_batcher):
        await asyncio.to_thread(encoding_started.wait, 30)
        asyncio.get_running_loop().call_soon(second_request_arrived.set)
        return await request_batcher.caption(model, np.array(1), ["plain"], CaptionOptions())

    def encode_slowly(pixels):
        if encoding_started.is_set():
            time.sleep(0.1)  # far longer than `BATCH_WAIT_SECONDS`
        encoding_started.set()
        assert second_request_arrived.wait(30)
        return StubModel.encode_images(model, pixels)

    encoding_started, second_request_arrived = threading.Event(), threading.Event()
    model = StubModel("model")
    model.encode_images = encode_slowly
    results, _ = run_concurrently([build_caption_call(model, 0, ["plain"]), caption_late])
    assert results == [["model 0 plain"], ["model 1 plain"]]
    assert model.batch_sizes == [2]


def test_batch_is_split_by_model(run_concurrently):
    models = StubModel("first"), StubModel("second")
    calls = [build_caption_call(models[index % 2], index, ["plain"]) for index in range(3)]
    results, _ = run_concurrently(calls)
    assert results == [["first 0 plain"], ["second 1 plain"], ["first 2 plain"]]
    assert [model.batch_sizes for model in models] == [[2], [1]]


def test_concurrent_translation_requests_share_one_call(run_concurrently):
    def build_call(lines):
        return lambda request_batcher: request_batcher.translate(model, lines)

    model = StubModel("model")
    results, request_counts = run_concurrently(map(build_call, [["a", "b"], [], ["c"]]))
    assert results == [["model a", "model b"], [], ["model c"]]
    assert (request_counts, model.batch_sizes) == ([3], [3])


def test_burst_is_admitted_except_during_cooldown(admission, clock):
    assert count_admitted_requests(admission) == BURST_SIZE
    assert count_admitted_requests(admission) == 8
    clock.seconds += REJECTION_COOLDOWN_SECONDS + 1
    assert count_admitted_requests(admission) == BURST_SIZE


@pytest.mark.parametrize(("phase", "expected_count"), [(Phase.GENERATION, 1), (Phase.ENCODING, 8)])
def test_only_a_long_generation_batch_blocks_admission(admission, phase, expected_count):
    count_admitted_requests(admission)  # starts the cooldown
    batch_size = 5
    assert batch_size * MAX_BATCH_SECONDS / 8.5 / len(Phase) > MAX_QUEUE_WAIT_SECONDS
    with admission.measure_batch(phase, batch_size):
        assert count_admitted_requests(admission) == expected_count
