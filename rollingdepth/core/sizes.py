"""The sizes that a frame takes on its way: working, latent and coarse."""

from __future__ import annotations

import math

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from ..errors import UserError
from ..settings import LIMITS

Size = tuple[int, int]
"""Width, then height."""
CELL = 8
"""Pixels along each side of a latent cell."""
COARSE_SIDE = 96
"""The longer side, at most, of the maps that statistics read."""


def working_size(size: Size, resolution: int) -> Size:
    """Scale the longer side to `resolution`, and round both to whole latent cells."""
    scale = resolution / max(size) if resolution else 1
    width, height = (max(1, round(side * scale / CELL)) * CELL for side in size)
    if max(width, height) > (limit := LIMITS["resolution"][1]):
        raise UserError(
            f"The model cannot work at {width}×{height}: set a resolution of at most {limit}."
        )
    return width, height


def latent_shape(size: Size) -> tuple[int, int, int]:
    return 4, *cell_shape(size)


def cell_shape(size: Size) -> tuple[int, int]:
    return size[1] // CELL, size[0] // CELL


def cell_means(maps: Tensor) -> Tensor:
    """Average [N, H, W] maps over each latent cell."""
    rows = maps.unfold(1, CELL, CELL).mean(3)  # Two means are several times faster than pooling.
    return rows.unfold(2, CELL, CELL).mean(3)


def coarse_shape(size: Size) -> tuple[int, int]:
    factor = math.ceil(max(size) / COARSE_SIDE)
    return math.ceil(size[1] / factor), math.ceil(size[0] / factor)


def coarsen(maps: Tensor) -> Tensor:
    """Average [N, H, W] maps down to their coarse shape."""
    return F.adaptive_avg_pool2d(maps.float(), coarse_shape((maps.shape[2], maps.shape[1])))


def resize_maps(maps: Tensor, size: Size) -> Tensor:
    """Resize [N, H, W] maps bilinearly."""
    if maps.shape[1:] == size[::-1]:
        return maps
    shrinking = size[0] < maps.shape[2] or size[1] < maps.shape[1]
    if maps.is_cpu and not shrinking:
        wide = _stretch_columns(maps.mT.contiguous(), size[0]).mT
        return _stretch_columns(wide.contiguous(), size[1])
    return F.interpolate(maps[:, None], size[::-1], mode="bilinear", antialias=shrinking)[:, 0]


def _stretch_columns(maps: Tensor, height: int) -> Tensor:
    """Interpolate [N, H, W] maps to a new height, with each column as a channel.

    On a CPU, torch vectorises only across channels, which makes this about four times as fast.
    """
    columns = rearrange(maps, "n h w -> n h 1 w").permute(0, 3, 1, 2)
    stretched = F.interpolate(columns, (height, 1), mode="bilinear")
    return rearrange(stretched, "n w h 1 -> n h w")
