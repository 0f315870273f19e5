"""The range of depth that is shown: the far and near value of each frame."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import UserError
from .look import Look
from .media.clip import Clip
from .runtime import Runtime
from .shots import Shot
from .store import Rows, spans

PERCENTILES = (0.5, 99.5)
ADAPTING_SECONDS = 2.0
SAMPLED_SIDE = 128
RIM = 0.015
"""How far bars blur into the picture, as a share of the longer side."""
LEAST_RANGE = 1e-3
"""A flat shot is not stretched further than this, which would only show its rounding."""


def interior(shot: Shot, height: int, width: int) -> tuple[slice, slice]:
    """Return the rows and columns inside a shot's bars, less the rim that the bars blur into."""

    def inset(span: slice, size: int) -> slice:
        step = min(math.ceil(RIM * max(height, width)), (span.stop - span.start) // 4)
        return slice(span.start + step * (span.start > 0), span.stop - step * (span.stop < size))

    rows, columns = shot.picture.pixels(height, width)
    return inset(rows, height), inset(columns, width)


def inside(maps: Tensor, shot: Shot) -> Tensor:
    """Return the `interior` of [N, H, W] maps."""
    rows, columns = interior(shot, *maps.shape[1:])
    return maps[:, rows, columns]


def value_range(batches: Iterable[Tensor], shot: Shot, block: int = 1) -> tuple[float, float]:
    """Return the least value inside a shot's bars, and the distance to the greatest: never 0.

    A value counts only where a whole `block` × `block` square of pixels reaches it.
    """
    low, high = math.inf, -math.inf
    for batch in batches:
        maps = inside(batch, shot)
        side = min(block, *maps.shape[1:])
        squares = maps.unfold(1, side, side).unfold(2, side, side)
        pixels = squares.permute(3, 4, 0, 1, 2).flatten(0, 1)  # Far faster to reduce than to pool.
        low, high = min(low, float(pixels.amax(0).min())), max(high, float(pixels.amin(0).max()))
    return low, max(high - low, 1e-4)


def clear_bars(maps: Tensor, shot: Shot) -> Tensor:
    """Return [N, H, W] maps with the shot's bars set to far."""
    rows, columns = shot.picture.pixels(*maps.shape[1:])
    cleared = torch.zeros_like(maps)
    cleared[:, rows, columns] = maps[:, rows, columns]
    return cleared


def measure_levels(
    maps: Rows,
    clip: Clip,
    shots: Sequence[Shot],
    runtime: Runtime,
    look: Look | None = None,
    exclude: Tensor | None = None,
) -> Tensor:
    """Return [N, 2] levels. `exclude` is [1 or N, H, W] at any size, above 0.5 where left out."""
    look = look or Look()
    levels = torch.tensor([0.0, 1.0]).repeat(len(maps), 1)
    if look.range == "manual":
        return levels.copy_(torch.tensor([look.far, look.near]))
    check_mask(exclude, len(maps))
    extents = _extents(maps, shots, exclude, runtime)
    groups = [list(range(shot.start, shot.end)) for shot in shots if not shot.blank]
    if look.range == "clip":
        groups = [[frame for group in groups for frame in group]]
    for group in groups:
        frames = torch.tensor(group, dtype=torch.int64)
        measured = ~extents[frames, 0].isnan()
        if measured.any() and look.range == "adaptive":
            levels[frames] = _adapting(extents[frames], float(clip.fps))
        elif measured.any():
            levels[frames] = _steady(extents[frames][measured])
    levels[:, 1] = levels[:, 1].maximum(levels[:, 0] + LEAST_RANGE)
    return levels


def check_mask(mask: Tensor | None, count: int) -> None:
    if mask is not None and len(mask) not in (1, count):
        raise UserError(
            f"The mask has {len(mask)} frames and the clip {count}: give one mask for all frames, "
            "or one for each."
        )


def _extents(maps: Rows, shots: Sequence[Shot], exclude: Tensor | None, runtime: Runtime) -> Tensor:
    """Return each frame's low and high percentile, or NaN where all of it is left out."""
    height, width = maps.shape[1:]
    step = -(-max(height, width) // SAMPLED_SIDE)
    extents = torch.empty(len(maps), 2)
    task = runtime.task("Measuring the range", len(maps))
    for shot in shots:
        rows, columns = (slice(s.start, s.stop, step) for s in interior(shot, height, width))
        for span in spans((len(shot), height, width)):
            frames = slice(shot.start + span.start, shot.start + span.stop)
            samples = maps[frames][:, rows, columns]
            if exclude is not None:
                mask = exclude.expand(len(maps), -1, -1)[frames, None].float().cpu()
                mask = F.interpolate(mask, (height, width), mode="nearest-exact")[:, 0]
                samples = samples.masked_fill(mask[:, rows, columns] > 0.5, torch.nan)
            extents[frames] = samples.flatten(1).nanquantile(torch.tensor(PERCENTILES) / 100, 1).T
            task.advance(len(samples))
    return extents


def _steady(extents: Tensor) -> Tensor:
    """Return the widest of the frames' ranges, leaving out brief excursions such as a passing hand.

    The fences stand a third of the usual range beyond it, which is as far as a steady approach from
    nothing gets in its last quarter.
    """
    lows, highs = extents.T
    low, high = lows.quantile(0.25), highs.quantile(0.75)
    reach = (high - low) / 3 + 1e-6
    return torch.stack([lows[lows >= low - reach].min(), highs[highs <= high + reach].max()])


def _adapting(extents: Tensor, fps: float) -> Tensor:
    """Return the frames' ranges, smoothed over time and without excursions under a second."""
    from scipy import ndimage

    frames, known = np.arange(len(extents)), ~extents[:, 0].isnan().numpy()
    window = min(round(ADAPTING_SECONDS * fps), len(extents)) | 1
    curves = []
    for values in extents.T.numpy():
        values = ndimage.median_filter(np.interp(frames, frames[known], values[known]), window)
        curves.append(ndimage.gaussian_filter1d(values, window / 4, mode="nearest"))
    return torch.from_numpy(np.stack(curves, axis=1)).float()
