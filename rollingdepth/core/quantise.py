"""Rounding values in 0 to 1 to the integers that pictures are stored as."""

from __future__ import annotations

import torch
from torch import Tensor


def quantise(values: Tensor, dtype: torch.dtype = torch.uint8) -> Tensor:
    """Clamp values to 0 to 1, and spread them over the range of `dtype` if it is an integer."""
    clamped = values.float().clamp(0, 1)
    if dtype.is_floating_point:
        return clamped.to(dtype)
    rounded = clamped.mul_(torch.iinfo(dtype).max).round_()
    # A CPU makes bytes from floats several times faster by way of 16 bits.
    return (rounded.short() if dtype == torch.uint8 else rounded).to(dtype)
