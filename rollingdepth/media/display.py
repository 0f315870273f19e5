"""From a decoded frame to what a player shows: upright, in square pixels and standard range."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import numpy as np
import torch

from ..core.clip import Picture
from ..core.sizes import Size
from .filters import filter_graph, source_filter
from .hdr import HLG, LINEAR, PQ, PRIMARIES, tone_map
from .track import Decoded

# Matrices and their fellow tags, as ITU-T H.273 numbers them.
_BT709, _UNSPECIFIED, _BT601, _BT2020 = 1, 2, 6, 9
_CONVERTIBLE = (_BT709, 4, 5, _BT601, 7, _BT2020)
_NEAREST = {10: _BT2020, 13: _BT2020}  # For constant luminance.
SAME_SHAPE = 0.03
"""Aspect ratios this close count as one. Streams that adapt their size round it differently."""
KEPT_GRAPHS = 2
"""A frame may be wanted both for the encoder and as a thumbnail."""


@dataclass(frozen=True)
class Geometry:
    """How a stream is shown, as its first frame tells."""

    stored: Size
    pixel_aspect: Fraction
    transposed: bool
    flips: tuple[str, ...]

    @classmethod
    def of(cls, first: Decoded) -> Geometry:
        matrix = first.frame.side_data.get("DISPLAYMATRIX")
        # The matrix takes a stored (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        transposed = bool(abs(b) > abs(a))
        signs = {"hflip": c, "vflip": b} if transposed else {"hflip": a, "vflip": d}
        flips = tuple(name for name, sign in signs.items() if sign < 0)
        return cls((first.frame.width, first.frame.height), first.pixel_aspect, transposed, flips)

    @property
    def size(self) -> Size:
        width, height = self.stored
        return self.turned((max(1, round(width * self.pixel_aspect)), height))

    def turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self.transposed else size

    def stretch(self, decoded: Decoded) -> float:
        """Return a frame's aspect ratio over that of the first frame."""
        shape = Fraction(decoded.frame.width, decoded.frame.height) * decoded.pixel_aspect
        stretch = float(shape / (Fraction(*self.stored) * self.pixel_aspect))
        return 1.0 if abs(stretch - 1) < SAME_SHAPE else stretch


class Screen:
    """Turns one reader's frames into pictures. It keeps FFmpeg's filters from frame to frame."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._graph = lru_cache(KEPT_GRAPHS)(filter_graph)

    def show(self, decoded: Decoded, size: Size) -> Picture:
        """Return a frame as a picture of `size`. One of another shape is fitted inside."""
        geometry, frame = self._geometry, _with_plain_tags(decoded.frame)
        (width, height), stretch = geometry.turned(size), geometry.stretch(decoded)
        inner = max(1, round(width * min(stretch, 1))), max(1, round(height / max(stretch, 1)))
        deep = frame.color_trc in (LINEAR, PQ, HLG)
        steps = [_scaling(geometry.stored, inner), f"format={'rgb48le' if deep else 'rgb24'}"]
        steps += ["transpose=cclock_flip"] * geometry.transposed + list(geometry.flips)
        graph = self._graph(source_filter(frame), *steps, "buffersink")
        graph.push(frame)
        pixels: Any = graph.pull().to_ndarray()
        pixels = tone_map(pixels, frame.color_trc, frame.color_primaries) if deep else pixels.copy()
        return torch.from_numpy(_centred(pixels, size))


def _with_plain_tags(frame: av.VideoFrame) -> av.VideoFrame:
    """Give a frame a matrix that the scaler knows. It refuses others, and assumes BT.601."""
    if not frame.format.is_rgb and frame.colorspace not in _CONVERTIBLE:
        sides = sorted([frame.width, frame.height])
        high_definition = sides[0] > 576 or sides[1] >= 1280
        guess = _BT709 if high_definition else _BT601
        guess = _BT2020 if frame.color_trc in (PQ, HLG) else guess
        frame.colorspace = _NEAREST.get(frame.colorspace, guess)
    # It also refuses some transfers and primaries, though it is not asked to convert them.
    if frame.color_trc not in (LINEAR, PQ, HLG):
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
    elif frame.color_primaries not in PRIMARIES:
        frame.color_primaries = _UNSPECIFIED
    return frame


def _scaling(source: Size, target: Size) -> str:
    # Averaging takes half the time, and does not ring into flat areas beside an edge.
    shrinking = target[0] < source[0] and target[1] < source[1]
    method = "area" if shrinking else "bicubic"
    # Without full_chroma_int, a resized picture comes out a level darker.
    exact = "" if target == source else "+full_chroma_int"
    return f"scale={target[0]}:{target[1]}:flags={method}{exact}"


def _centred(pixels: Any, size: Size) -> Any:
    rows, columns = size[1] - pixels.shape[0], size[0] - pixels.shape[1]
    if not (rows or columns):
        return pixels
    margins = [(rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)]
    return np.pad(pixels, margins)
