"""A replica's Prometheus metrics, and the middleware that records request latency."""

import time
from collections.abc import Callable, Collection

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BATCH_SIZE_BUCKETS = [2**power for power in range(8)]


class ReplicaMetrics:
    """The metrics of one replica, labeled with `replica_id`.

    `get_pending_count` returns the number of admitted requests whenever metrics are collected.
    """

    def __init__(self, replica_id: str, get_pending_count: Callable[[], int]) -> None:
        self.registry = CollectorRegistry()
        self._replica_id = replica_id
        self._latency = Histogram(
            "stylecap_request_seconds",
            "Seconds until the response starts",
            ["replica", "route", "status"],
            registry=self.registry,
        )
        self._batch_size = Histogram(
            "stylecap_batch_size",
            "Requests in each generation batch",
            ["replica"],
            buckets=BATCH_SIZE_BUCKETS,
            registry=self.registry,
        ).labels(replica_id)
        Gauge(
            "stylecap_waiting_requests",
            "Requests admitted and not yet answered",
            ["replica"],
            registry=self.registry,
        ).labels(replica_id).set_function(get_pending_count)
        ProcessCollector(registry=self.registry)

    def record_batch_size(self, request_count: int) -> None:
        """Record a generation batch of `request_count` requests."""
        self._batch_size.observe(request_count)

    def record_latency(self, route: str, status_code: int, seconds: float) -> None:
        """Record a request to `route` that got `status_code` after `seconds`."""
        self._latency.labels(self._replica_id, route, status_code).observe(seconds)


class MetricsMiddleware:
    """Records in `metrics` the latency of each request whose path is one of `routes`."""

    def __init__(self, app: ASGIApp, metrics: ReplicaMetrics, routes: Collection[str]) -> None:
        self._app, self._metrics, self._routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.monotonic()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] in self._routes:
                seconds = time.monotonic() - start_time
                self._metrics.record_latency(scope["path"], message["status"], seconds)
            await send(message)

        await self._app(scope, receive, record_and_send)
