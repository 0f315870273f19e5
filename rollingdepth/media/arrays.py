"""Tensors, numpy arrays and images in memory as a `Clip`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from ..core.clip import Clip, Frame, Timeline, check_limits
from ..core.fingerprint import content_fingerprint, fingerprint
from ..errors import UserError
from .colour import AUTO, SRGB, Colour
from .everyday import image_pixels
from .still import as_rgb

Array = Tensor | NDArray[Any]
NAME = "The image batch"
_STRAY_SHARE = 0.05  # Sharpening and resizing may push this share of values out of range.


def open_array(frames: Array, fps: float, colour: Colour) -> Clip:
    """Wrap [N, H, W, C] or grey [N, H, W] frames, or one [H, W, C] or [H, W] image."""
    shape = list(frames.shape)
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4)):
        frames = frames[None]
    elif len(shape) == 3 and shape[0] == 3:
        raise UserError(
            f"The shape {shape} may be one image or three grey frames: put the channels last, as "
            f"{[*shape[1:], 3]} or {[*shape, 1]}."
        )
    if frames.ndim not in (3, 4) or 0 in shape or (frames.ndim == 4 and frames.shape[3] > 4):
        raise UserError(
            f"The frames have the shape {shape}: give at least one frame, as "
            "[count, height, width, channels]."
        )
    return _open_frames(len(frames), lambda number: frames[number], fps, colour)


def open_list(images: Sequence[Array | Image.Image], fps: float, colour: Colour) -> Clip:
    """Wrap a list of Pillow images, or of [H, W, C] or [H, W] arrays."""

    def frame(number: int) -> Array:
        image = images[number]
        if isinstance(image, Image.Image):
            return image_pixels(ImageOps.exif_transpose(image))
        if not isinstance(image, Tensor | np.ndarray):
            raise UserError(
                f"Item {number} of the list is of type {type(image).__name__}: give only images "
                "and arrays, or only paths."
            )
        image = image[0] if image.ndim == 4 and len(image) == 1 else image
        shape = list(image.shape)
        if image.ndim not in (2, 3) or 0 in shape or (image.ndim == 3 and shape[2] > 4):
            raise UserError(
                f"Frame {number} has the shape {shape}: give [height, width, channels]."
            )
        return image

    return _open_frames(len(images), frame, fps, colour)


def _open_frames(count: int, frame: Callable[[int], Array], fps: float, colour: Colour) -> Clip:
    height, width = frame(0).shape[:2]
    check_limits(NAME, (width, height), count)

    def pixels(number: int) -> Tensor:
        values = _checked(frame(number), number, colour)
        if values.shape[:2] != (height, width):
            raise UserError(
                f"Frame {number} is {values.shape[1]}×{values.shape[0]}, but frame 0 is "
                f"{width}×{height}: give all frames one size."
            )
        return values

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        return (colour.frame(pixels(number)) for number in numbers)

    def identify() -> str:
        pictures = (show((width, height)).numpy().tobytes() for show in read(range(count)))
        return fingerprint(content_fingerprint(pictures), width, height)

    # Most mistakes show in a few frames. The others are checked as they are read.
    for number in sorted({0, count // 2, count - 1}):
        pixels(number)
    return Clip(NAME, width, height, Timeline.steady(count, fps), read, identify)


def _checked(frame: Array, number: int, colour: Colour) -> Tensor:
    """Return a frame as [H, W, 3] on the CPU, in uint8 or in floats where 1 is white."""
    if isinstance(frame, np.ndarray):
        if frame.dtype.kind not in "buif":
            raise UserError(f"The frames are of type {frame.dtype}: give uint8, uint16 or floats.")
        # torch refuses the negative strides of bgr[..., ::-1], and a foreign byte order.
        frame = torch.from_numpy(np.array(frame, frame.dtype.newbyteorder("="), order="C"))
    values = as_rgb(frame.detach().cpu())
    if values.dtype == torch.uint8:
        return values
    if values.dtype == torch.uint16:
        return values.float() / 65535
    is_integer = not values.is_floating_point() and values.dtype != torch.bool
    values = values.float()
    low, high = (x.item() for x in values.aminmax())
    found = f"Frame {number} has values from {low:.4g} to {high:.4g}"
    if not np.isfinite([low, high]).all():
        raise UserError(f"Frame {number} holds NaN or infinite values: replace them with numbers.")
    if is_integer:
        if low < 0 or high > 255:
            raise UserError(f"{found}: give uint8, uint16, or floats from 0 to 1.")
        return values.to(torch.uint8)
    if colour.space in (AUTO, SRGB):
        _check_display_range(values, low, high, found)
    return values


def _check_display_range(values: Tensor, low: float, high: float, found: str) -> None:
    if low < -0.75 or (low < -0.05 and (values < -0.05).float().mean() > _STRAY_SHARE):
        raise UserError(
            f"{found}, but floats must run from 0 to 1: if these run from −1 to 1, give "
            "(frames + 1) / 2."
        )
    if high > 8 or (high > 1.5 and (values > 1.5).float().mean() > _STRAY_SHARE):
        raise UserError(
            f"{found}, but floats must run from 0 to 1: divide them by 255 if that is their "
            "white. If they are linear light, clamp them or give their colour space."
        )
