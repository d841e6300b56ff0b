"""Closed-loop and open-loop load generators for the captioning endpoint."""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

import aiohttp


class Request(NamedTuple):
    """An encoded image, and the style spec in which to caption it."""

    image: bytes
    style: str


class Response(NamedTuple):
    """The HTTP status and the latency of one request."""

    status: int
    latency_seconds: float


async def run_closed_loop(
    url: str, requests: Iterable[Request], client_count: int
) -> list[Response]:
    """Send `requests` from `client_count` clients, each of which waits for its last response."""
    pending_requests = iter(requests)

    async def run_client() -> list[Response]:
        return [await _send_request(session, request) for request in pending_requests]

    async with _create_session(url) as session:
        responses_by_client = await asyncio.gather(*(run_client() for _ in range(client_count)))
    return [response for responses in responses_by_client for response in responses]


async def run_open_loop(
    url: str, requests: Iterable[Request], requests_per_second: float
) -> list[Response]:
    """Send `requests` at a constant rate, without waiting for earlier responses."""
    start_time, tasks = time.monotonic(), []
    async with _create_session(url) as session:
        for index, request in enumerate(requests):
            await asyncio.sleep(start_time + index / requests_per_second - time.monotonic())
            tasks.append(asyncio.create_task(_send_request(session, request)))
        return await asyncio.gather(*tasks)


def _create_session(url: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0))


async def _send_request(session: aiohttp.ClientSession, request: Request) -> Response:
    form, start_time = aiohttp.FormData({"style": request.style}), time.monotonic()
    form.add_field("image", request.image, filename="image.jpg")
    async with session.post("/v1/captions", data=form) as response:
        await response.read()
    return Response(response.status, time.monotonic() - start_time)
