"""A clip: its size and timing, and a way to read its frames that holds none of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..errors import UserError
from ..settings import MAX_FRAME_SIDE, MAX_FRAMES, check_range
from .fingerprint import fingerprint
from .runtime import read_ahead
from .sizes import Size

if TYPE_CHECKING:
    import av

DEFAULT_FPS = 30.0

Picture = Tensor
"""uint8 RGB, [H, W, 3], on the CPU."""
Frame = Callable[[Size], Picture]
"""A decoded frame, which gives its picture at any size without being decoded again."""


class Soundtrack(Protocol):
    """A clip's audio, timed from its first picture."""

    def later(self, seconds: Fraction) -> Soundtrack: ...

    def read(self, duration: Fraction) -> Iterator[av.AudioFrame]: ...

    def missing(self) -> str | None:
        """Return a sentence for the user if the audio can no longer be read."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """When each of N frames starts, and when the last one ends."""

    ticks: NDArray[np.int64]
    """[N + 1], rising from 0."""
    tick: Fraction
    """Seconds."""

    @classmethod
    def steady(cls, count: int, fps: float | Fraction) -> Timeline:
        """Return even timing. A typed 23.976 or 29.97 means the exact broadcast rate."""
        check_range("fps", float(fps), 0.001, 10_000)
        rate = Fraction(fps).limit_denominator(1001)
        broadcast = Fraction(round(rate * 1.001) * 1000, 1001)
        if rate > 20 and abs(rate - broadcast) < 0.005:
            rate = broadcast
        return cls(np.arange(count + 1), 1 / rate)

    def __len__(self) -> int:
        return len(self.ticks) - 1

    def seconds(self, frame: int) -> Fraction:
        return int(self.ticks[frame]) * self.tick

    @property
    def duration(self) -> Fraction:
        return self.seconds(-1)

    def rate(self, start: int = 0, stop: int | None = None) -> Fraction:
        """Return the mean frames per second, of all frames or of some."""
        stop = len(self) if stop is None else stop
        return (stop - start) / (self.seconds(stop) - self.seconds(start))

    def window(self, frames: range) -> Timeline:
        return Timeline(
            self.ticks[frames.start : frames.stop + 1] - self.ticks[frames.start], self.tick
        )


class Plate(NamedTuple):
    """What a compositor needs to lay depth over the source. None means that it has none."""

    first_frame: int | None = None
    """The number in the name of the whole source's first file; add the clip's `offset`."""
    timecode: str | None = None
    """Of the whole source's first frame, such as 14:22:10:00; add the clip's `offset`."""
    stored_size: Size | None = None
    """The upright size in the source's own pixels, where those are not square."""
    pixel_aspect: Fraction = Fraction(1)
    windows: tuple[tuple[int, int, int, int], tuple[int, int, int, int]] | None = None
    """The window of an EXR that was read and its display window, unless both are the plain frame.

    Each is left, top, right and bottom, all included, as EXR has them.
    """
    rate: Fraction | None = None
    """The rate at which the timecode counts, if not the clip's mean rate."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Footage of any origin, upright and with square pixels."""

    name: str
    width: int
    height: int
    timeline: Timeline
    source: Callable[[Sequence[int]], Iterator[Frame]]
    """Yields the frames of the given numbers, which never fall but may repeat."""
    identify: Callable[[], str]
    """Works out the `fingerprint`, which may mean reading all the footage."""
    sound: Soundtrack | None = None
    offset: int = 0
    """The number of the first frame within the whole source, counted from 0."""
    notes: tuple[str, ...] = ()
    """Sentences for the user about anything that was repaired or left out."""
    plate: Plate = field(default_factory=Plate)
    late_notes: list[str] = field(default_factory=list)
    """Like `notes`, but added to while the clip is read: damage shows only when it is decoded."""

    def __post_init__(self) -> None:
        check_limits(self.name, self.size, len(self))

    def __len__(self) -> int:
        return len(self.timeline)

    @cached_property
    def fingerprint(self) -> str:
        """Equal fingerprints mean equal pictures, wherever the footage is kept."""
        return self.identify()

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def fps(self) -> Fraction:
        """The mean rate."""
        return self.timeline.rate()

    def all_notes(self) -> tuple[str, ...]:
        """Return everything that the user should be told so far."""
        silence = self.sound and self.sound.missing()
        return (*self.notes, *self.late_notes, *([silence] if silence else []))

    def read(
        self, size: Size | None = None, frames: Sequence[int] | None = None
    ) -> Iterator[Picture]:
        """Yield all frames at their own size, or some at another. A thread decodes ahead."""
        frames = range(len(self)) if frames is None else frames
        decoded = self.source(frames) if frames else ()
        return read_ahead(frame(size or self.size) for frame in decoded)

    def span(self, start: int, count: int) -> range:
        """Return the numbers of up to `count` frames from `start`; of all the rest for 0."""
        if not 0 <= start < len(self):
            raise UserError(
                f"start is {start}, but the clip has {len(self)} frames: give a number from 0 to "
                f"{len(self) - 1}."
            )
        return range(len(self))[start:][: count or None]

    def window(self, frames: range) -> Clip:
        """Return a run of frames as a clip of its own."""
        if frames == range(len(self)):
            return self

        def read(numbers: Sequence[int]) -> Iterator[Frame]:
            if isinstance(numbers, range):
                return self.source(frames[numbers.start : numbers.stop : numbers.step])
            return self.source([frames[number] for number in numbers])

        return replace(
            self,
            timeline=self.timeline.window(frames),
            source=read,
            identify=lambda: fingerprint(self.fingerprint, frames),
            offset=self.offset + frames.start,
            sound=self.sound and self.sound.later(self.timeline.seconds(frames.start)),
        )


def check_limits(name: str, size: Size, count: int) -> None:
    if max(size) > MAX_FRAME_SIDE:
        raise UserError(
            f"{name} is {size[0]}×{size[1]}: scale it down to at most {MAX_FRAME_SIDE} a side."
        )
    if count > MAX_FRAMES:
        raise UserError(f"{name} has over {MAX_FRAMES:,} frames: split it into shorter clips.")


def resize_picture(picture: Picture, size: Size) -> Picture:
    if picture.shape[:2] == size[::-1]:
        return picture
    resized = F.interpolate(
        picture.movedim(-1, 0)[None], size[::-1], mode="bilinear", antialias=True
    )
    return resized[0].movedim(0, -1)
