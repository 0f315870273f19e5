"""The one pass over a clip's thumbnails."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..core.shot import Box
from .bars import TOLERANCE, measure_bars
from .blank import bare_share, classify
from .margins import flat_margins
from .matching import Features, Floats, features_of, match, shrink

THUMBNAIL_SIDE = 192
MINIATURE_SIDE = 16
MIN_PIXELS = 64  # Smaller frames match or differ by chance, and are not compared.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

RECORD = np.dtype(
    [
        ("miniature", np.uint8, (MINIATURE_SIDE, MINIATURE_SIDE)),
        ("colours", np.uint8, (3, 4, 4)),
        ("detail", np.float32),
        ("change", np.float32),
        ("shift", np.float32, (2,)),
        ("bars", np.float32, (4,)),
        ("flat", np.uint16, (4,)),
        ("bare", np.float32),
        ("content", np.uint8),
    ]
)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is kept of each of N frames: 349 bytes. The first five leave bars out."""

    miniature: NDArray[np.uint8]
    """[N, 16, 16]: the picture in grey, to compare frames that are far apart."""
    colours: NDArray[np.uint8]
    """[N, 3, 4, 4]: the picture in RGB."""
    detail: Floats
    """[N]: the strength of fine detail, in grey levels."""
    change: Floats
    """[N]: the share of texture not found in the frame before, 0 to 1."""
    shift: Floats
    """[N, 2]: motion (y, x) since the frame before, in fractions of the picture."""
    bars: Floats
    """[N, 4]: the bars seen at the left, top, right and bottom, in fractions of the frame."""
    flat: NDArray[np.uint16]
    """[N, 4]: the number of flat columns or rows on each of those sides."""
    bare: Floats
    """[N]: the share of the frame that is one colour."""
    content: NDArray[np.uint8]
    """[N]: a `blank.Content`."""
    shape: tuple[int, int]
    """The thumbnails' height and width."""

    @classmethod
    def from_records(cls, records: NDArray[np.void], shape: tuple[int, int]) -> "Survey":
        return cls(**{name: records[name] for name in RECORD.names or ()}, shape=shape)

    def __len__(self) -> int:
        return len(self.change)


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    """The (width, height) at which `survey` wants frames of this size. It never enlarges."""
    scale = min(1.0, THUMBNAIL_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def survey(frames: Iterable[NDArray[np.uint8]]) -> Survey:
    """Measure uint8 RGB thumbnails [h, w, 3] of one size, holding two at a time."""
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise ValueError("The clip has no frames. Give at least one.")
    records = np.fromiter(map(Meter().measure, chain([first], frames)), RECORD)
    return Survey.from_records(records, (first.shape[0], first.shape[1]))


class Meter:
    """Measures consecutive thumbnails, each against the one before."""

    def __init__(self) -> None:
        self._crop = np.zeros(4, np.float32)
        self._last: tuple[Floats, tuple[slice, slice], Features] | None = None

    def measure(self, frame: NDArray[np.uint8]) -> tuple[object, ...]:
        """Return the fields of the next thumbnail's `RECORD`."""
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise ValueError(f"A thumbnail is {frame.dtype} {frame.shape}. Give uint8 [h, w, 3].")
        planes = frame.transpose(2, 0, 1).astype(np.float32, order="C")
        luma = np.tensordot(LUMA, planes, 1)
        bars, room = measure_bars(luma)
        self._crop = _follow_bars(self._crop, bars, room)
        window = _inside(self._crop).pixels(*luma.shape)
        features = features_of(luma[window])
        change, shift = 0.0, (0.0, 0.0)
        if self._last is not None and luma.size >= MIN_PIXELS:
            last_luma, last_window, last_features = self._last
            if last_window != window:  # A change of crop must not count as a change of picture.
                last_features = features_of(last_luma[window])
            change, shift = match(last_features, features)
        self._last = luma, window, features
        miniature = shrink(features.grey, MINIATURE_SIDE).round()
        colours = shrink(planes[:, window[0], window[1]], 4).round()
        emptiness = flat_margins(luma), bare_share(frame), classify(frame)
        return miniature, colours, features.detail, change, shift, bars, *emptiness


def _follow_bars(crop: Floats, bars: Floats, room: Floats) -> Floats:
    """The bars to leave out now. They are kept through dark frames, which hide their edges."""
    intruded = (room < crop - 2 * TOLERANCE).reshape(2, 2).all(axis=0)
    kept = np.where(np.tile(intruded, 2), np.float32(0), crop)
    return np.where((bars > 0) & (np.abs(bars - kept) > TOLERANCE), bars, kept)


def _inside(crop: Floats) -> Box:
    """The box clear of the bars' edges, which would otherwise match across every cut."""
    left, top, right, bottom = (bar + TOLERANCE if bar else 0.0 for bar in crop.tolist())
    return Box(left, top, 1 - right, 1 - bottom)
