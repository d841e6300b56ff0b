"""The entry point of a Ray Train worker: it joins the process group and runs the trainer."""

import os
import uuid
from datetime import timedelta
from pathlib import Path

import psutil
import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from torch import distributed

from stylecap.errors import UserError
from stylecap.models.threading import set_intra_op_threads
from stylecap.training.trainer import Trainer, WorkerConfig

COLLECTIVE_TIMEOUT = timedelta(minutes=30)


def run_worker(config: WorkerConfig, zero_stage: int, cpus: int) -> None:
    """Train `config.task` with DeepSpeed at `zero_stage`, on `cpus` threads."""
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    _init_process_group("nccl" if device.type == "cuda" else "gloo", config.checkpoints.directory)
    os.environ["DS_ACCELERATOR"] = device.type  # DeepSpeed reads it on import
    from stylecap.distributed.deepspeed_engine import DeepSpeedEngine

    set_intra_op_threads(cpus)
    try:
        Trainer(config, DeepSpeedEngine(config.task, zero_stage, device)).run()
    except UserError as error:  # not raised, since Ray Train would restart into the same error
        config.checkpoints.error_path.write_text(str(error))


def _init_process_group(backend: str, directory: Path) -> None:
    """Initialize torch's default process group, with a rendezvous file in the shared `directory`.

    torch's default TCP rendezvous would listen on every interface and query DNS.
    """
    context = ray.train.get_context()
    rank, world_size = context.get_world_rank(), context.get_world_size()
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(world_size),
        LOCAL_RANK=str(context.get_local_rank()),
        TORCH_NCCL_ASYNC_ERROR_HANDLING="1",
    )
    # By default the backend resolves the hostname, which many machines map to loopback.
    node_address = ray.util.get_node_ip_address()
    for interface_name, entries in psutil.net_if_addrs().items():
        if any(entry.address == node_address for entry in entries):
            os.environ.setdefault(f"{backend.upper()}_SOCKET_IFNAME", interface_name)
    rendezvous_path = directory / broadcast_from_rank_zero(uuid.uuid4().hex)
    store = distributed.FileStore(str(rendezvous_path), world_size)
    distributed.init_process_group(
        backend, timeout=COLLECTIVE_TIMEOUT, world_size=world_size, rank=rank, store=store
    )
