"""The selection of the device, the compute dtype and the attention kernels."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from stylecap.config import Precision

# cuDNN's backend is excluded, since it builds an execution plan for each new sequence length.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def get_default_device() -> torch.device:
    """Return the CUDA device if one is available, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resolve_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the compute dtype for `precision` on `device`.

    `auto` selects bf16 only if the hardware supports it, since emulated bf16 is slower than fp32.
    """
    use_bf16 = has_native_bf16(device) if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if use_bf16 else torch.float32


@contextmanager
def enable_autocast(device: torch.device, dtype: torch.dtype) -> Iterator[None]:
    """Autocast on `device` if `dtype` is bf16, and on a GPU allow only `SDPA_BACKENDS`."""
    with (
        torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
        sdpa_kernel(SDPA_BACKENDS) if device.type == "cuda" else nullcontext(),
    ):
        yield


def has_native_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)
