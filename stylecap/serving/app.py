"""The Ray Serve deployments. A Serve config imports `stylecap.serving.app:build`."""

import asyncio
import logging
import os
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict
from ray import get_runtime_context, serve
from ray.serve.config import BackpressureConfig
from ray.serve.handle import DeploymentHandle

from stylecap.artifacts.resolver import download_model, is_model_uri, parse_named_models
from stylecap.errors import UserError
from stylecap.serving.middleware import API_KEY_VARIABLE, AccessPolicy

log = logging.getLogger("ray.serve")

POLL_INTERVAL_SECONDS = 2


class ApplicationArguments(BaseModel):
    """The `args` of the application in a Serve config."""

    model_config = ConfigDict(extra="forbid")

    models: list[str] = []
    """Directories or URIs, each with an optional `NAME=` prefix. The default is the starter."""
    no_api_key: bool = False
    """Accept requests from other machines without an API key."""


def build(arguments: ApplicationArguments) -> serve.Application:
    """Return the application for a Serve config, which sets the deployment options itself."""
    return build_application(arguments)


def build_application(
    arguments: ApplicationArguments, **deployment_options: Any
) -> serve.Application:
    """Return the application that serves `arguments.models`.

    `deployment_options`, such as `num_replicas`, apply to the `Endpoint` deployment.
    """
    sources = parse_named_models(arguments.models)
    resolver = None
    if any(map(is_model_uri, sources.values())):
        deployment = serve.deployment(VersionResolver, ray_actor_options={"num_cpus": 0})
        resolver = deployment.bind(sources)
    endpoint = serve.deployment(
        Endpoint,
        max_ongoing_requests=256,  # a backstop: `AdmissionController` rejects requests earlier
        max_queued_requests=64,
        backpressure_config=BackpressureConfig(retry_after_s=2),
        health_check_period_s=2,
        logging_config={"enable_access_log": False},
        **deployment_options,
    )
    return endpoint.bind(sources, resolver, arguments.no_api_key)


class VersionResolver:
    """A single actor that resolves model aliases, so that all replicas load the same versions.

    `sources` maps each model's name to its directory or URI.
    """

    async def __init__(self, sources: dict[str, str]) -> None:  # type: ignore[misc]
        self._sources = sources
        self._pinned_sources = await asyncio.to_thread(self._resolve_sources)
        self._polling_task = asyncio.create_task(self._poll_aliases())

    async def get_pinned_sources(self) -> dict[str, str]:
        """Return the sources, with each alias replaced by the version that it last pointed to."""
        return self._pinned_sources

    async def _poll_aliases(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            try:
                self._pinned_sources = await asyncio.to_thread(self._resolve_sources)
            except UserError as error:
                log.warning("Cannot resolve model aliases; keeping the current versions: %s", error)

    def _resolve_sources(self) -> dict[str, str]:
        return {
            name: download_model(source).uri if is_model_uri(source) else source
            for name, source in self._sources.items()
        }


@serve.ingress()
class Endpoint:
    """A replica, which loads `sources`, serves the routes and polls for new model versions.

    `resolver` is a `VersionResolver`, if any source is a URI. `allow_remote_clients` applies when
    no API key is set.
    """

    async def __init__(  # type: ignore[misc]
        self, sources: dict[str, str], resolver: DeploymentHandle | None, allow_remote_clients: bool
    ) -> None:
        # Imported in the methods, so that Serve's other processes do not load torch.
        import torch

        from stylecap.serving.model_manager import ModelManager

        cpu_count = get_runtime_context().get_assigned_resources().get("CPU", 1)
        torch.set_num_threads(max(1, int(cpu_count)))
        self._sources, self._resolver = sources, resolver
        self._model_manager = ModelManager()
        self._policy = AccessPolicy(os.environ.get(API_KEY_VARIABLE, ""), allow_remote_clients)
        await self._update_models()
        self._polling_task = asyncio.create_task(self._poll_models())

    def __serve_build_asgi_app__(self) -> FastAPI:
        from stylecap.serving.routes import create_app

        replica_id = serve.get_replica_context().replica_id.unique_id
        return create_app(self._model_manager, self._policy, replica_id)

    async def _update_models(self) -> None:
        sources = self._sources
        if self._resolver:
            sources = await self._resolver.get_pinned_sources.remote()
        await asyncio.to_thread(self._model_manager.update_models, sources)

    async def _poll_models(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            try:
                await self._update_models()
            except Exception:
                log.exception("Cannot update the models; keeping the current versions.")
