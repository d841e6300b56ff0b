"""A replica's request queue: dynamic batching, and admission control from measured batch times."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from fastapi import HTTPException
from ray import serve
from torch import Tensor

from stylecap.config.caption_options import CaptionOptions
from stylecap.inference.captioner import Caption, Captioner
from stylecap.inference.generation_request import GenerationRequest
from stylecap.inference.translator import Translator
from stylecap.serving.schemas import MAX_LINES, MAX_STYLES

MAX_QUEUE_WAIT_SECONDS = 0.8
"""The limit on the estimated time until a request's batch starts."""
MAX_BATCH_SECONDS = 3.4
"""The limit on the estimated duration of a request's batch."""
BURST_SIZE = 32
"""The number of requests admitted regardless of those limits, except during the cooldown."""
REJECTION_COOLDOWN_SECONDS = 5
"""The cooldown after a rejection, during which no burst is admitted."""
INITIAL_SECONDS_PER_REQUEST = 0.05
MAX_IMAGE_BATCH_SIZE = 64
BATCH_WAIT_SECONDS = 0.002

StyledRequests = list[tuple[GenerationRequest, str]]
"""Requests, each with its style spec."""


class Phase(Enum):
    """The kinds of batch, whose durations are estimated separately."""

    ENCODING = auto()
    """The vision encoder's forward pass."""
    GENERATION = auto()
    """The beam search of captions or translations."""


class InferenceRequest[Model: Hashable, Inputs](NamedTuple):
    """One client's `inputs` to one phase of `model`."""

    model: Model
    inputs: Inputs


class CaptionInputs(NamedTuple):
    """An image's `features`, (positions, feature_size), and how to caption it."""

    features: Tensor
    style_specs: list[str]
    options: CaptionOptions


class _RunningBatch(NamedTuple):
    size: int = 0
    estimated_end_time: float = -math.inf


class AdmissionController:
    """Rejects the requests that would exceed the latency limits.

    Serve's `max_queued_requests` limits only the number of requests, whose cost depends on the
    model, the hardware and the number of styles, and its 503 response is not JSON.
    """

    def __init__(self) -> None:
        self.pending_count = 0
        """The number of requests that are admitted and not yet answered."""
        self._seconds_per_request = dict.fromkeys(Phase, INITIAL_SECONDS_PER_REQUEST)
        self._last_rejection_time = -math.inf
        self._generation_batch = _RunningBatch()

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Count a request as pending for the duration of the context, or raise HTTP 503."""
        self._check_capacity()
        self.pending_count += 1
        try:
            yield
        finally:
            self.pending_count -= 1

    @contextmanager
    def measure_batch(self, phase: Phase, batch_size: int) -> Iterator[None]:
        """Time a batch of `batch_size` requests, and update the moving average of `phase`."""
        start_time, average = time.monotonic(), self._seconds_per_request[phase]
        if phase is Phase.GENERATION:
            self._generation_batch = _RunningBatch(batch_size, start_time + batch_size * average)
        try:
            yield
        finally:
            self._generation_batch = _RunningBatch()
        measured = (time.monotonic() - start_time) / batch_size
        weight = min(1, batch_size / BURST_SIZE)  # a small batch is a poor predictor of a large one
        self._seconds_per_request[phase] += weight * (measured - average)

    def _check_capacity(self) -> None:
        """Under sustained overload, admit only the requests that arrive just before a batch."""
        now, running_batch = time.monotonic(), self._generation_batch
        is_cooling_down = now - self._last_rejection_time <= REJECTION_COOLDOWN_SECONDS
        is_burst = self.pending_count < BURST_SIZE and not is_cooling_down
        next_batch_size = self.pending_count - running_batch.size + 1
        batch_seconds = next_batch_size * sum(self._seconds_per_request.values())
        wait_seconds = running_batch.estimated_end_time - now
        meets_limits = wait_seconds <= MAX_QUEUE_WAIT_SECONDS and batch_seconds <= MAX_BATCH_SECONDS
        if self.pending_count and not (is_burst or meets_limits):
            self._last_rejection_time = now
            raise HTTPException(503, "the server is overloaded; retry later.", {"Retry-After": "2"})


class RequestBatcher:
    """Merges concurrent requests into batches, and runs one batch at a time.

    Callers hold `admission.admit_request()` while they wait. `on_generation_batch` receives the
    number of requests in each generation batch.
    """

    def __init__(
        self, admission: AdmissionController, on_generation_batch: Callable[[int], None]
    ) -> None:
        self._admission, self._on_generation_batch = admission, on_generation_batch
        self._model_executor = ThreadPoolExecutor(1, "model")  # each batch uses all the cores
        self._unencoded_count = 0
        self._ready_to_generate = asyncio.Event()

    async def caption(
        self,
        captioner: Captioner,
        pixels: np.ndarray,
        style_specs: list[str],
        options: CaptionOptions,
    ) -> list[Caption]:
        """Return a caption of `pixels`, (size, size, 3), for each of `style_specs`.

        Only generation is faster in a large batch. So images are encoded as they arrive, and
        generation waits until none is left to encode, or until the batch is full.
        """
        self._unencoded_count += 1
        self._ready_to_generate.clear()
        try:
            features = await self._encode_batch(InferenceRequest(captioner, pixels))
        finally:
            self._unencoded_count -= 1
            ready_count = self._admission.pending_count - self._unencoded_count
            if not self._unencoded_count or ready_count >= MAX_IMAGE_BATCH_SIZE:
                self._ready_to_generate.set()
        await self._ready_to_generate.wait()
        inputs = CaptionInputs(features, style_specs, options)
        return await self._caption_batch(InferenceRequest(captioner, inputs))

    async def generate_captions(self, captioner: Captioner, pairs: StyledRequests) -> list[Caption]:
        """Return a caption for each of `pairs`, which need no image."""
        return await self._generate_batch(InferenceRequest(captioner, pairs))

    async def translate(self, translator: Translator, lines: list[str]) -> list[str]:
        """Return the translation of each of `lines`."""
        return await self._translate_batch(InferenceRequest(translator, lines))

    # `serve.batch` turns a method over a list of requests into one that is called per request.

    @serve.batch(max_batch_size=MAX_IMAGE_BATCH_SIZE, batch_wait_timeout_s=0)
    async def _encode_batch(
        self, requests: list[InferenceRequest[Captioner, np.ndarray]]
    ) -> list[Tensor]:
        return await self._run_batch(Phase.ENCODING, _encode_images, requests)

    @serve.batch(
        max_batch_size=2 * MAX_STYLES,
        batch_wait_timeout_s=BATCH_WAIT_SECONDS,
        batch_size_fn=lambda batch: sum(1 + len(request.inputs.style_specs) for request in batch),
    )
    async def _caption_batch(
        self, requests: list[InferenceRequest[Captioner, CaptionInputs]]
    ) -> list[list[Caption]]:
        return await self._run_batch(Phase.GENERATION, _generate_captions, requests)

    @serve.batch(
        max_batch_size=MAX_STYLES,
        batch_wait_timeout_s=BATCH_WAIT_SECONDS,
        batch_size_fn=lambda batch: sum(max(1, len(request.inputs)) for request in batch),
    )
    async def _generate_batch(
        self, requests: list[InferenceRequest[Captioner, StyledRequests]]
    ) -> list[list[Caption]]:
        return await self._run_batch(Phase.GENERATION, _generate_from_pairs, requests)

    @serve.batch(
        max_batch_size=MAX_LINES,
        batch_wait_timeout_s=BATCH_WAIT_SECONDS,
        batch_size_fn=lambda batch: sum(max(1, len(request.inputs)) for request in batch),
    )
    async def _translate_batch(
        self, requests: list[InferenceRequest[Translator, list[str]]]
    ) -> list[list[str]]:
        return await self._run_batch(Phase.GENERATION, _translate_lines, requests)

    async def _run_batch[Model: Hashable, Inputs, Output](
        self,
        phase: Phase,
        run_model: Callable[[Model, list[Inputs]], list[Output]],
        requests: Sequence[InferenceRequest[Model, Inputs]],
    ) -> list[Output]:
        def run_and_measure() -> list[Output]:
            with self._admission.measure_batch(phase, len(requests)):
                return _run_grouped_by_model(run_model, requests)

        if phase is Phase.GENERATION:
            self._on_generation_batch(len(requests))
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._model_executor, run_and_measure)


def _run_grouped_by_model[Model: Hashable, Inputs, Output](
    run_model: Callable[[Model, list[Inputs]], list[Output]],
    requests: Sequence[InferenceRequest[Model, Inputs]],
) -> list[Output]:
    """Call `run_model` once for each model, and return the outputs in the order of `requests`."""
    batches = defaultdict(list)
    for request in requests:
        batches[request.model].append(request.inputs)
    outputs = {model: iter(run_model(model, batch)) for model, batch in batches.items()}
    return [next(outputs[request.model]) for request in requests]


def _encode_images(captioner: Captioner, batch: list[np.ndarray]) -> list[Tensor]:
    return list(captioner.encode_images(batch))


def _generate_captions(captioner: Captioner, batch: list[CaptionInputs]) -> list[list[Caption]]:
    """Generate all styles of all images in one batch."""
    requests = _run_grouped_by_model(
        lambda options, features: captioner.prepare_requests(torch.stack(features), options),
        [InferenceRequest(inputs.options, inputs.features) for inputs in batch],
    )
    pairs = [
        [(request, spec) for spec in inputs.style_specs]
        for request, inputs in zip(requests, batch, strict=True)
    ]
    return _generate_from_pairs(captioner, pairs)


def _generate_from_pairs(captioner: Captioner, batch: list[StyledRequests]) -> list[list[Caption]]:
    return _split_by_lengths(captioner.generate(chain.from_iterable(batch)), map(len, batch))


def _translate_lines(translator: Translator, batch: list[list[str]]) -> list[list[str]]:
    translations = translator.translate(line for lines in batch for line in lines)
    return _split_by_lengths(translations, map(len, batch))


def _split_by_lengths[Item](items: Iterable[Item], lengths: Iterable[int]) -> list[list[Item]]:
    iterator = iter(items)
    return [list(islice(iterator, length)) for length in lengths]
