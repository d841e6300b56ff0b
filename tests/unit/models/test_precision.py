import platform

import pytest
import torch

from stylecap.models.int8_linear import is_int8_supported
from stylecap.models.precision import resolve_dtype

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("capabilities", "expected_dtype", "expected_int8"),
    [
        ({"neon": True}, torch.float32, False),
        ({"avx512_bf16": False, "avx512_vnni": True}, torch.float32, True),
        ({"avx512_bf16": True, "avx512_vnni": False}, torch.bfloat16, False),
    ],
)
def test_auto_precision_follows_cpu_capabilities(
    monkeypatch, capabilities, expected_dtype, expected_int8
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert resolve_dtype("auto", CPU) == expected_dtype
    assert is_int8_supported(CPU) == expected_int8
    assert resolve_dtype("bf16", CPU) == torch.bfloat16
    assert resolve_dtype("fp32", CPU) == torch.float32


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the capabilities are x86's")
def test_torch_reports_the_capabilities_that_select_precision():
    assert {"avx512_bf16", "avx512_vnni"} <= torch.cpu.get_capabilities().keys()
