"""Deployment of the application on a private Ray instance or an external cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from stylecap.artifacts.resolver import is_model_uri, parse_named_models, resolve_model_directory
from stylecap.artifacts.serialization import load_model
from stylecap.distributed.cluster import (
    connect_to_ray,
    get_allocator_environment,
    has_external_cluster,
)
from stylecap.distributed.resources import list_node_resources
from stylecap.errors import ClusterError, ConfigError
from stylecap.io.environment import override_environment
from stylecap.serving.middleware import API_KEY_VARIABLE, is_loopback

APPLICATION_NAME = "stylecap"
MAX_CPUS_PER_REPLICA = 8  # a larger machine runs several replicas
FORWARDED_VARIABLE_PREFIXES = API_KEY_VARIABLE, "MLFLOW_"


@contextmanager
def run_server(models: Sequence[str], host: str, port: int, *, no_api_key: bool) -> Iterator[str]:
    """Serve `models` on `host` and `port`, and yield the server's URL once it is ready.

    Each of `models` is a directory or URI with an optional `NAME=` prefix. A `host` other than
    loopback requires an API key in the environment, or `no_api_key`.
    """
    if not (is_loopback(host) or no_api_key or os.environ.get(API_KEY_VARIABLE)):
        raise ConfigError(
            f"`host` {host!r} is reachable from other machines. "
            f"Set an API key in {API_KEY_VARIABLE}, or use `no_api_key`."
        )
    sources = parse_named_models(models)
    for source in sources.values():
        load_model(resolve_model_directory(source))  # report a corrupt model before Ray starts
    if not has_external_cluster():
        _check_port_available(host, port)
    named_models = [f"{name}={_make_source_absolute(source)}" for name, source in sources.items()]
    with (
        override_environment(RAY_SERVE_LOG_TO_STDERR="0", RAY_SERVE_FREEZE_GC_ON_STARTUP="1"),
        connect_to_ray(),
    ):
        # Imported here because Serve reads those environment variables on import.
        from ray import serve

        from stylecap.serving.app import ApplicationArguments, build_application

        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        arguments = ApplicationArguments(
            models=named_models, no_api_key=no_api_key and not is_loopback(host)
        )
        deployment_options = _get_deployment_options()
        with redirect_stdout(sys.stderr):
            serve.start("HeadOnly", {"host": host, "port": port})
            if APPLICATION_NAME in serve.status().applications:
                raise ClusterError(
                    f"the cluster already runs the Serve application {APPLICATION_NAME!r}. "
                    "Stop it first."
                )
        try:
            with redirect_stdout(sys.stderr):
                serve.run(build_application(arguments, **deployment_options), name=APPLICATION_NAME)
            url_host = f"[{host}]" if ":" in host else host
            yield f"http://{url_host}:{port}"
        finally:
            if has_external_cluster():
                serve.delete(APPLICATION_NAME)


def _make_source_absolute(source: str) -> str:
    """Resolve a relative directory, since replicas have another working directory."""
    if is_model_uri(source) or not source:
        return source
    return str(resolve_model_directory(source).resolve())


def _get_deployment_options() -> dict[str, Any]:
    """Return the number of replicas and their resources, sized for the largest node."""
    node = max(list_node_resources(), key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)))
    cpu_count = int(min(MAX_CPUS_PER_REPLICA, node.get("CPU", 0)))
    gpu_count = min(1, node.get("GPU", 0))
    is_single_replica = gpu_count or has_external_cluster()
    forwarded_variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(FORWARDED_VARIABLE_PREFIXES)
    }
    return {
        "num_replicas": 1 if is_single_replica else max(1, int(node["CPU"]) // cpu_count),
        "ray_actor_options": {
            "num_cpus": cpu_count,
            "num_gpus": gpu_count,
            "runtime_env": {"env_vars": forwarded_variables | get_allocator_environment()},
        },
    }


def _check_port_available(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        reason = str(error).partition(" (while")[0]  # the rest repeats the address
        raise ClusterError(
            f"cannot listen on {host}:{port}: {reason}. Use another `port`."
        ) from error
