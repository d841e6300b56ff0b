"""Joining the user's Ray cluster, or starting a private one that only this command can reach.

Ray reads some environment variables on import, so it is imported only after they are set.
"""

import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from stylecap.distributed import compat
from stylecap.errors import ClusterError, DependencyError
from stylecap.io.environment import override_environment
from stylecap.io.installation import format_install_hint
from stylecap.io.paths import get_home_directory

log = logging.getLogger(__name__)

OBJECT_STORE_BYTES = 2**29
WORKER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # the handler reports SIGTERM as a crash
    "TOKENIZERS_PARALLELISM": "false",
    # Reuse freed memory: a new mmap for each large tensor costs more than computing the tensor.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "20000000000",
}
JEMALLOC_OPTIONS = (
    # One arena, since otherwise each thread would retain its own free blocks.
    "oversize_threshold:0",
    "narenas:1",
    # Tensors of varying sizes fragment the heap, so unused pages must be released eventually.
    # But jemalloc releases large blocks immediately unless one of its two decays is disabled.
    "dirty_decay_ms:20000",
    "muzzy_decay_ms:-1",
    "lg_extent_max_active_fit:64",
)


def check_packages_installed(*packages: str, alternative: str = "") -> None:
    """Raise `DependencyError` if any of `packages` is missing. `alternative` ends its message."""
    if missing := [name for name in packages if not find_spec(name)]:
        message = f"this requires {' and '.join(missing)}. {format_install_hint()} {alternative}"
        raise DependencyError(message.rstrip())


def get_allocator_environment() -> dict[str, str]:
    """Return the variables that preload jemalloc, for a process that computes off its main thread.

    On other threads, glibc calls mmap for each large tensor regardless of its settings, whereas
    jemalloc reuses freed blocks. The result is empty if Ray ships no jemalloc.
    """
    if library_path := compat.find_jemalloc_library():
        return {"LD_PRELOAD": str(library_path), "MALLOC_CONF": ",".join(JEMALLOC_OPTIONS)}
    return {}


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM, so that cleanup and checkpointing run as they do on Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def has_external_cluster() -> bool:
    """Return whether RAY_ADDRESS names a cluster, or this process is a job on one."""
    return os.environ.get("RAY_ADDRESS", "local") != "local" or compat.is_in_ray_job()


def is_in_job_working_directory() -> bool:
    """Return whether the working directory is a job's temporary copy, which is deleted with it."""
    return compat.is_in_ray_job() and compat.is_uploaded_working_directory(Path.cwd())


@contextmanager
def connect_to_ray() -> Iterator[None]:
    """Reuse this process's Ray connection, or join the external cluster, or start a private Ray."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    elif has_external_cluster():
        with _join_external_cluster():
            yield
    else:
        with _start_private_cluster():
            yield


def build_private_environment(directory: Path) -> dict[str, str]:
    """Return the variables for a Ray that binds to loopback and requires a new token.

    `directory` becomes its HOME, and is set up so that Ray makes no external request.
    """
    from huggingface_hub.constants import HF_HOME  # slow to import

    compat.disable_cloud_detection(directory)
    loopback_interface = "lo0" if sys.platform == "darwin" else "lo"
    return WORKER_ENVIRONMENT | {
        "HOME": str(directory),
        "HF_HOME": HF_HOME,
        "STYLECAP_HOME": str(get_home_directory()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # slow to start, and useful only in a cloud
        "RAY_worker_niceness": "0",  # otherwise any other busy process starves the workers
        "GLOO_SOCKET_IFNAME": loopback_interface,
        "NCCL_SOCKET_IFNAME": loopback_interface,
    }


@contextmanager
def _join_external_cluster() -> Iterator[None]:
    with override_environment(**WORKER_ENVIRONMENT):
        import ray

        worker_environment = WORKER_ENVIRONMENT | {"STYLECAP_HOME": str(get_home_directory())}
        try:
            ray.init(
                logging_level=logging.WARNING,
                log_to_driver=False,
                runtime_env={"env_vars": worker_environment},
            )
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise ClusterError(
                f"cannot join the Ray cluster at {os.environ.get('RAY_ADDRESS')!r}: {error}\n"
                "Check RAY_ADDRESS and the token, or unset RAY_ADDRESS to run on this machine."
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _start_private_cluster() -> Iterator[None]:
    """Start a Ray whose processes exit with this one, even if this one is killed."""
    with (
        tempfile.TemporaryDirectory(prefix="sc-", ignore_cleanup_errors=True) as directory,
        override_environment(**build_private_environment(Path(directory))),
    ):
        import ray

        compat.reload_ray_settings()
        log.info("Starting a private Ray on this machine.")
        compat.init_local_ray(
            Path(directory, "r"),  # Ray makes it world-writable, so it needs a private parent
            logging_level=logging.WARNING,
            log_to_driver=False,
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
        )
        try:
            yield
        finally:
            ray.shutdown()
