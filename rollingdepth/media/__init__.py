"""Footage in and video out. A `Clip` gives frames as a player shows them, whatever holds them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.clip import DEFAULT_FPS, Clip, Frame
from ..core.fingerprint import fingerprint
from ..core.runtime import Runtime
from ..errors import UserError
from .arrays import Array, open_array, open_list
from .colour import AUTO, Colour
from .everyday import is_animation, open_animation, opened_image
from .numbering import counts_frames, gaps_in, group_sequences
from .part import Part
from .sequences import FrameFiles, find_frames, is_pattern
from .stills import open_images
from .suffixes import ANIMATION_SUFFIXES, IMAGE_SUFFIXES
from .trim import parse_mark, part_between, trim
from .video import open_video

__all__ = ["Source", "open_clip", "open_file"]

Source = str | Path | Array | Image.Image | Sequence[Any] | Clip


def open_clip(
    source: Source,
    fps: float | None = None,
    runtime: Runtime | None = None,
    *,
    start: int | str | None = None,
    end: int | str | None = None,
    colour_space: str = AUTO,
    exposure: float = 0.0,
    overscan: bool = False,
    allow_gaps: bool = False,
) -> Clip:
    """Open footage of any kind.

    `source` is a video, an image, a folder of frames, a pattern such as `shot.####.exr`, an
    [N, H, W, C] tensor or array, or a list of images, arrays or paths.

    `fps` is the rate of frames that have no timing of their own. `start` and `end` are frame
    numbers, both included, or times such as "2.5s" and "1:30". `exposure` is in stops.
    `overscan` reads an EXR's pixels outside its frame too, and `allow_gaps` lets a sequence
    skip numbers.
    """
    colour = Colour.named(colour_space, exposure)
    first, last = parse_mark("start", start), parse_mark("end", end)
    if isinstance(source, str | os.PathLike):
        source = _existing(source)
    if files := _frame_files(source):
        if not isinstance(first, timedelta) and not isinstance(last, timedelta):
            files = files.between(first, last)  # Frames outside may be missing or unfinished.
            first = last = None
        return trim(open_images(files.without_gaps(allow_gaps), fps, colour, overscan), first, last)
    if isinstance(source, Path):
        clip = open_file(source, runtime or Runtime(), part_between(first, last))
        return _recoloured(clip, colour)
    if isinstance(source, Clip):
        return trim(_recoloured(source, colour), first, last)
    return trim(_open_in_memory(source, DEFAULT_FPS if fps is None else fps, colour), first, last)


def open_file(file: Path | bytes, runtime: Runtime, part: Part) -> Clip:
    """Open a part of a video, an animation or an image."""
    if _is_animation(file):
        name = file.name if isinstance(file, Path) else "The animation"
        clip = open_animation(file.read_bytes() if isinstance(file, Path) else file, name, runtime)
    elif isinstance(file, Path) and file.suffix.lower() in IMAGE_SUFFIXES:
        clip = open_clip(file)
    else:
        return open_video(file, runtime, part=part)
    return clip.window(part.frames(clip.timeline, clip.name))


def _existing(typed: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (Path's raises for ~name.)
    if not os.fspath(typed) or not (os.path.exists(path) or is_pattern(path)):  # noqa: PTH110
        raise UserError(
            f"{os.fspath(typed) or 'An empty path'} does not exist: give a video, an image, a "
            "folder of frames or a pattern such as shot.####.exr."
        )
    return path


def _is_animation(file: Path | bytes) -> bool:
    """Whether Pillow should play a file. A GIF always is, as FFmpeg would time it otherwise."""
    if isinstance(file, bytes) or file.suffix.lower() in ANIMATION_SUFFIXES:
        with suppress(UserError), opened_image(file, "") as image:
            return is_animation(image) or image.format == "GIF"
    return False


def _frame_files(source: Source) -> FrameFiles | None:
    """Return the image files that a source stands for, if it stands for any."""
    if isinstance(source, Path):
        if is_pattern(source) or source.is_dir():
            return find_frames(source)
        if source.suffix.lower() not in IMAGE_SUFFIXES or _is_animation(source):
            return None
        number = re.search(r"\.([0-9]{3,8})$", source.stem)
        return FrameFiles(source.name, [source], [int(number[1])] if number else None)
    if not isinstance(source, list | tuple) or not source:
        return None
    if not all(isinstance(item, str | os.PathLike) for item in source):
        return None
    # A list plays in its own order, and keeps its frame numbers only if they run in that order.
    paths = [_existing(item) for item in source]
    for sequence in group_sequences(paths).values():
        numbers, ordered = zip(*sequence, strict=True)
        consecutive = not gaps_in(numbers) and len(set(numbers)) == len(numbers)
        if list(ordered) == paths and consecutive and counts_frames(sequence):
            return FrameFiles(paths[0].parent.name, paths, numbers)
    return FrameFiles(paths[0].parent.name, paths)


def _open_in_memory(source: object, fps: float, colour: Colour) -> Clip:
    if isinstance(source, Tensor | np.ndarray):
        return open_array(source, fps, colour)
    if isinstance(source, Image.Image):
        if is_animation(source):
            raise UserError("This image is an animation: give its path, or a list of its frames.")
        source = [source]
    if isinstance(source, list | tuple) and source:
        return open_list(source, fps, colour)
    kind = "empty" if isinstance(source, list | tuple) else f"of type {type(source).__name__}"
    raise UserError(
        f"The footage is {kind}: give a path, a tensor, an array, or a list of images or paths."
    )


def _recoloured(clip: Clip, colour: Colour) -> Clip:
    """Apply a colour space and an exposure to a clip's 8-bit pictures."""
    if colour.changes_nothing:
        return clip

    def recolour(frame: Frame) -> Frame:
        return lambda size: colour.frame(frame(size))(size)

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        return map(recolour, clip.source(numbers))

    return replace(clip, source=read, identify=lambda: fingerprint(clip.fingerprint, colour))
