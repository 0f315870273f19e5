"""Fitting a clip to what a video model takes: its size, rate and length."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.clip import Clip, Frame, Picture, Plate, Timeline
from ..core.fingerprint import fingerprint
from ..core.sizes import Size
from ..errors import UserError
from ..settings import MAX_FRAME_SIDE, MAX_FRAMES, check_range


@dataclass(frozen=True)
class Target:
    """What a model was trained on."""

    width: int
    height: int
    """With `width`, the area to fill. The clip keeps its own orientation and shape."""
    size_multiple: int
    fps: float
    length_step: int
    """The length is a multiple of this, plus one."""

    def __post_init__(self) -> None:
        for name in ("width", "height", "size_multiple"):
            check_range(name, getattr(self, name), 1, MAX_FRAME_SIDE)
        check_range("fps", self.fps, 0.001, 1000)
        check_range("length_step", self.length_step, 1, MAX_FRAMES)

    def round_down(self, length: int) -> int:
        """Return the longest valid length up to this one."""
        return length - (length - 1) % self.length_step

    def round_up(self, length: int) -> int:
        return self.round_down(length + self.length_step - 1)


TARGETS = {
    "Wan VACE": Target(832, 480, 16, 16, 4),
    # The 5B model's latent cells are 16 pixels and its patches two cells.
    "Wan Fun Control": Target(1280, 704, 32, 24, 4),
    # Half-size reference LoRAs need 64.
    "LTX": Target(1280, 704, 64, 24, 8),
    "ControlNet, AnimateDiff": Target(512, 512, 8, 8, 1),
}


class Conformed(NamedTuple):
    """A fitted clip, and an account of what was changed."""

    clip: Clip
    unpadded_length: int
    """Any frames after these repeat the last one."""
    changes: str
    notes: tuple[str, ...]
    """Sentences about the changes that the user may not expect."""


def conform(
    clip: Clip, target: Target, start: int = 0, length: int = 0, resample: bool = True
) -> Conformed:
    """Fit the clip from its frame `start`. Without `resample`, every frame keeps its timing.

    A `length` that stops short of the clip's end is rounded down to a valid one. Otherwise, or with
    0, all frames are kept and the last is repeated up to a valid length.
    """
    rest = clip.window(clip.span(start, 0))
    frames = _resample(rest.timeline, target.fps) if resample else list(range(len(rest)))
    stops_short = 0 < length < len(frames)
    unpadded = target.round_down(length) if stops_short else len(frames)
    count = target.round_up(unpadded)
    frames = frames[:unpadded] + [frames[-1]] * (count - unpadded)
    width, height = _fit_size(clip.size, target)

    def crop(frame: Frame, size: Size) -> Picture:
        whole = _cover(clip.size, (width, height), size)
        left, top = (whole[0] - size[0]) // 2, (whole[1] - size[1]) // 2
        return frame(whole)[top : top + size[1], left : left + size[0]]

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        return (partial(crop, frame) for frame in rest.source([frames[n] for n in numbers]))

    fitted = replace(
        rest,
        width=width,
        height=height,
        timeline=Timeline.steady(count, target.fps) if resample else _timing(rest.timeline, frames),
        source=read,
        identify=lambda: fingerprint(rest.fingerprint, width, height, frames),
        # The pixels are no longer the plate's, and after resampling neither are the frames.
        plate=Plate() if resample else Plate(clip.plate.first_frame, clip.plate.timecode),
    )
    used = range(start, start + frames[-1] + 1 if stops_short else len(clip))
    changes = _describe(clip, fitted, used, unpadded)
    notes = _surprises(clip, target, used, unpadded, length)
    return Conformed(fitted, unpadded, changes, tuple(notes))


def plan_windows(count: int, target: Target, length: int, overlap: int) -> list[range]:
    """Cover `count` frames with windows of one valid length, each sharing `overlap` with the last.

    The final window starts early enough to be whole, so it may share more.
    """
    length = target.round_down(length)
    if not 0 <= overlap < length:
        raise UserError(f"overlap is {overlap}, and a window has {length} frames: give fewer.")
    if count < length and count != target.round_down(count):
        raise UserError(
            f"The model cannot take a clip of {count} frames: put Conform Clip before the depth, "
            f"which pads it to {target.round_up(count)}."
        )
    length = min(length, count)
    starts = [*range(0, count - length, max(1, length - overlap)), count - length]
    return [range(start, start + length) for start in starts]


def _timing(timeline: Timeline, frames: Sequence[int]) -> Timeline:
    """Return the timeline on which each of some frames lasts as long as it did."""
    durations = np.diff(timeline.ticks)[list(frames)]
    return Timeline(np.concatenate([[0], durations.cumsum()]), timeline.tick)


def _resample(timeline: Timeline, fps: float) -> list[int]:
    """Return the frame that starts nearest to each tick of the new rate."""
    if timeline.duration * fps > MAX_FRAMES:
        raise UserError(f"At {fps:g} fps the clip has over {MAX_FRAMES:,} frames: lower the rate.")
    period = float(Timeline.steady(1, fps).tick)
    times = period * np.arange(max(1, round(timeline.duration / period)))
    starts = timeline.ticks[:-1] * float(timeline.tick)
    # A frame that is held for long, as in a screen recording, stays until its successor is due.
    handovers = starts[1:] - np.minimum(np.diff(starts), period) / 2
    return list(map(int, np.searchsorted(handovers, times - 1e-9)))


def _fit_size(size: Size, target: Target) -> Size:
    """Return the target's own size if the clip has nearly that shape, else the clip's shape."""
    (width, height), step = size, target.size_multiple
    long, short = max(target.width, target.height), min(target.width, target.height)
    if abs(math.log(max(size) / min(size) * short / long)) < 0.04:
        width, height = (long, short) if width >= height else (short, long)
    scale = math.sqrt(long * short / (width * height))
    return max(1, round(width * scale / step)) * step, max(1, round(height * scale / step)) * step


def _cover(source: Size, fitted: Size, wanted: Size) -> Size:
    """Return the size for the whole source at which its centre crop is `wanted`."""
    scale = max(fitted[0] / source[0], fitted[1] / source[1])
    width, height = (
        round(s * scale * w / f) for s, w, f in zip(source, wanted, fitted, strict=True)
    )
    return width, height


def _describe(clip: Clip, fitted: Clip, used: range, unpadded: int) -> str:
    whole = _cover(clip.size, fitted.size, fitted.size)
    size = f"Size: {clip.width}×{clip.height}"
    if whole != clip.size:
        size += f", scaled to {whole[0]}×{whole[1]}"
    if whole != fitted.size:
        size += f", cropped to {fitted.width}×{fitted.height}"
    rate = f"Rate: {float(clip.fps):.5g} to {float(fitted.fps):.5g} fps"
    length = f"Length: {len(fitted)}, from frames {used[0]}–{used[-1]} of {len(clip)}"
    if padding := len(fitted) - unpadded:
        length += f", with the last frame held for {padding} more"
    return "\n".join([size, rate, length])


def _surprises(clip: Clip, target: Target, used: range, unpadded: int, asked: int) -> Iterator[str]:
    if used.stop < len(clip):
        left_out = clip.timeline.duration - clip.timeline.seconds(used.stop)
        yield f"The last {float(left_out):.2f} s of the clip are left out. Length 0 takes it all."
        if unpadded < asked:
            yield f"The model cannot take {asked} frames, so it gets {unpadded}."
    elif target.round_up(unpadded) < asked:
        yield f"The clip is too short for {asked} frames."
    if unpadded <= target.length_step and unpadded < len(used):
        yield f"At {target.fps:g} fps only {unpadded} of {len(used)} frames remain: see resample."
