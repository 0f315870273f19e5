"""Choosing a device and a precision, and asking how much memory the device has free."""

from __future__ import annotations

import re

import psutil
import torch

from ..errors import UserError

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
PRECISIONS = {dtype: name for name, dtype in DTYPES.items()}


def choose_device(name: str | torch.device) -> torch.device:
    """Return the named device if it works; for `auto`, the best one."""
    if name == "auto":
        backends = {"cuda": torch.cuda, "xpu": torch.xpu, "mps": torch.backends.mps}
        name = next((kind for kind, backend in backends.items() if backend.is_available()), "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(
            f"The device {name} is not available to this build of torch: choose cpu, or install "
            "torch for your GPU as pytorch.org describes."
        ) from error


def choose_dtype(
    precision: str, device: torch.device, default: torch.dtype | None = None
) -> torch.dtype:
    """Return the named precision. `auto` is `default`, or else fp16 where that is fast and safe."""
    if precision in DTYPES:
        return DTYPES[precision]
    if precision != "auto":
        raise UserError(f"The precision {precision!r} is unknown: choose auto, fp16, bf16 or fp32.")
    return default or (torch.float16 if _suits_fp16(device) else torch.float32)


def free_memory(device: torch.device) -> int:
    """Return the bytes that torch could still use on a device."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "xpu":  # Some Intel drivers cannot tell what other programs use.
        total: int = torch.xpu.get_device_properties(device).total_memory
        return total - torch.xpu.memory_allocated(device)
    return int(psutil.virtual_memory().available)  # Apple's GPUs share the RAM.


def release_cache(device: torch.device) -> None:
    """Give back the blocks that torch keeps for reuse, before work that needs other sizes.

    torch does that itself only when an allocation fails, but Windows spills into RAM instead.
    """
    if device.type == "cuda":
        torch.cuda.empty_cache()


def _suits_fp16(device: torch.device) -> bool:
    if device.type == "xpu":
        return bool(torch.xpu.get_device_properties(device).has_fp16)
    if device.type != "cuda":
        return device.type != "cpu"
    # Cards before Volta are slow in half precision, and Turing without tensor cores overflows.
    card = torch.cuda.get_device_properties(device)
    return card.major >= 7 and not re.search(r"GTX 16|\bT\d{3,4}\b|MX[45]50|CMP 30HX", card.name)
