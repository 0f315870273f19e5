"""Footage whose edit is known because we made it, and ways to ask what is found in it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypothesis import settings
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from rollingdepth import Runtime, Settings, open_clip
from rollingdepth.core.shot import Shot
from rollingdepth.shots import (
    Survey,
    choose_dilations,
    find_cuts,
    survey,
)
from rollingdepth.stages.sample import sample

Pixels = NDArray[Any]
H, W = 72, 128
ROWS, COLUMNS = np.mgrid[:H, :W]
RADIUS = np.hypot(ROWS - H / 2, COLUMNS - W / 2)[..., None]
CLIPS = Path(__file__).parents[2] / "shared" / "clips"
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@cache
def world(seed: int) -> Pixels:
    """A panorama twelve frames wide, with detail at several scales and a tint of its own."""
    rng = np.random.default_rng(seed)
    layers = [
        ndimage.gaussian_filter(rng.normal(size=(H, 12 * W)), size, mode="wrap") * size
        for size in (1, 3, 8)
    ]
    tint = np.roll([150, 115, 80], seed) + 12 * (seed // 3)
    return np.asarray(65 * np.sum(layers, axis=0)[..., None] + tint, np.float32).clip(25, 255)


def film(seed: int, lefts: Iterable[float]) -> Pixels:
    return np.stack([world(seed).take(np.arange(W) + round(x), 1, mode="wrap") for x in lefts])


def take(seed: int, count: int, speed: float = 0.5) -> Pixels:
    return film(seed, np.arange(count) * speed)


def screen(colour: Any, count: int) -> Pixels:
    return np.full((count, H, W, 3), colour, np.float32)


def write(frames: Pixels, text: str, row: int, size: int, ink: int = 255) -> Pixels:
    """Frames with text on them, drawn large and shrunk as a thumbnail's would be."""
    mask = Image.new("L", (4 * W, 4 * H))
    ImageDraw.Draw(mask).text((2 * W, 4 * row), text, 255, ImageFont.load_default(4 * size), "mm")
    written: Pixels = frames + np.array(mask.reduce(4))[..., None] / 255 * (ink - frames)
    return written


def look(*parts: Pixels) -> Survey:
    return survey(np.concatenate(parts).clip(0, 255).round().astype(np.uint8))


def cuts_in(*parts: Pixels, fps: float = 25) -> list[int]:
    return find_cuts(look(*parts), fps)


def clip_of(*parts: Pixels):
    frames = np.concatenate(parts).clip(0, 255).round().astype(np.uint8)
    return open_clip(torch.from_numpy(frames), 25)


def shots_in(clip, **options) -> tuple[Shot, ...]:
    return sample(clip, Settings(**options), Runtime()).shots


def only_shot(*parts: Pixels) -> Shot:
    return shots_in(clip_of(*parts), cuts=())[0]


def dilations(frames: Pixels, fps: float, published: tuple[int, ...] = (1, 25)) -> tuple[int, ...]:
    return choose_dilations(published, look(frames), Shot(0, len(frames)), fps)


def in_bars(frames: Pixels, left: int, top: int, right: int, bottom: int) -> Pixels:
    inside = frames[:, top : H - bottom, left : W - right]
    return np.pad(inside, ((0, 0), (top, bottom), (left, right), (0, 0)))
