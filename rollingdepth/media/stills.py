"""Image files, one or a sequence, as a `Clip`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..core.clip import DEFAULT_FPS, Clip, Frame, Plate, Timeline, check_limits
from ..core.fingerprint import content_fingerprint, file_fingerprint, fingerprint
from ..core.sizes import Size
from ..errors import UserError
from .colour import AUTO, LINEAR, TONE_MAPPED, Colour, linear_colour
from .everyday import is_too_deep_for_pillow, read_everyday
from .production import enclosing, overscan_window, read_plate
from .sequences import FrameFiles
from .still import Still, Window, unreadable
from .suffixes import PLATE_SUFFIXES

WHOLE_HASH_BYTES = 256 * 2**20
"""A sequence up to this size is hashed whole, which takes well under a second."""
SAMPLE_BYTES = 2**14
_BRIGHT_SHARE = 0.25  # Linear light is tone-mapped if this share of it is brighter than white.
_BLINDING = 16  # A frame whose median is this many times white shows nothing even so.

Stamp = tuple[int, int]
"""A file's size and modification time."""


def open_images(files: FrameFiles, fps: float | None, colour: Colour, overscan: bool) -> Clip:
    """Open image files, all of one size, as consecutive frames."""
    paths = files.paths
    check_limits(files.name, (1, 1), len(paths))
    stamps = [_stamp(path) for path in paths]
    window = _overscan(paths) if overscan else None
    first = read_still(paths[0], window)
    colour, colour_notes = _choose_colour(first, colour, files.name)
    # The closures below keep only these facts, and not the first frame's pixels.
    stored, aspect = first.size, first.pixel_aspect

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        for number in numbers:
            with _unchanged(paths[number], stamps[number]):
                still = read_still(paths[number], window)
            _check_frame(still, paths[number], stored, paths)
            yield colour.frame(still.pixels)

    def identify() -> str:
        return fingerprint(_content(paths, stamps), colour, window, aspect)

    _check_frame(first, paths[0], stored, paths)
    return Clip(
        files.name,
        max(1, round(stored[0] * aspect)),
        stored[1],
        Timeline.steady(len(paths), first.fps or DEFAULT_FPS if fps is None else fps),
        read,
        identify,
        notes=(*files.notes, *first.notes, *colour_notes),
        plate=_plate(first, files, window),
    )


def read_still(path: Path, window: Window | None = None) -> Still:
    """Read one image file with the library that suits it."""
    if path.suffix.lower() in PLATE_SUFFIXES:
        return read_plate(path, window)
    if is_too_deep_for_pillow(path):
        with suppress(UserError):  # OpenImageIO lacks some of TIFF's compressions.
            return read_plate(path)
    return read_everyday(path)


def _overscan(paths: Sequence[Path]) -> Window | None:
    """Return the window that holds every frame's pixels. A render's may change on each frame."""
    windows = [overscan_window(path) for path in paths if path.suffix.lower() in PLATE_SUFFIXES]
    found = [window for window in windows if window]
    return enclosing(found) if found else None


def _choose_colour(first: Still, asked: Colour, name: str) -> tuple[Colour, list[str]]:
    """Settle `auto` from the first frame, so that all frames are shown alike."""
    if asked.space != AUTO or not first.linear:
        return asked, []
    colour = linear_colour(first.primaries, asked.exposure)
    if first.colour_space:
        colour = Colour(first.colour_space, asked.exposure)
    if colour.space != LINEAR:
        return colour, [f"{name} is read as {colour.space}, as its header says."]
    light = first.pixels[::4, ::4].mean(-1).nan_to_num()
    if (median := light.median().item()) * 2**asked.exposure > _BLINDING:
        raise UserError(
            f"{name} has values around {median:.4g}, where 1 is white: set an exposure near "
            f"{math.log2(0.18 / median):.0f}, or a colour space."
        )
    # An exposure that the user raised is no reason to change the view.
    share = (light * 2 ** min(0, asked.exposure) > 1.01).float().mean().item()
    if share < _BRIGHT_SHARE:
        return colour, []
    note = (
        f"{share:.0%} of {name} is brighter than white, so it is tone-mapped. If it looks too "
        "bright, lower the exposure."
    )
    return replace(colour, space=TONE_MAPPED), [note]


def _plate(first: Still, files: FrameFiles, overscan: Window | None) -> Plate:
    display = first.display_window
    read = overscan or display
    is_plain = read == display and (display is None or display[:2] == (0, 0))
    return Plate(
        first_frame=files.numbers[0] if files.numbers else None,
        timecode=first.timecode,
        stored_size=None if first.pixel_aspect == 1 else first.size,
        pixel_aspect=first.pixel_aspect,
        windows=(read, display) if read and display and not is_plain else None,
    )


def _check_frame(still: Still, path: Path, size: Size, paths: Sequence[Path]) -> None:
    if still.animated and len(paths) > 1:
        raise UserError(f"{path.name} is an animation, not a frame: give it by its own name.")
    if still.size != size:
        raise UserError(
            f"{path.name} is {still.size[0]}×{still.size[1]}, but {paths[0].name} is "
            f"{size[0]}×{size[1]}: remove it, or give all frames one size."
        )


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path.name, error.strerror) from error
    if not status.st_size:
        raise unreadable(path.name, "it is empty")
    return status.st_size, status.st_mtime_ns


@contextmanager
def _unchanged(path: Path, stamp: Stamp) -> Iterator[None]:
    """Fail if, once it has been read, a file is not as it was when the clip was opened."""
    try:
        yield
    except OSError as error:
        raise unreadable(path.name, error.strerror) from error
    finally:
        now = None
        with suppress(UserError):
            now = _stamp(path)
        if now != stamp:
            change = "replaced" if path.exists() else "removed"
            raise UserError(
                f"{path.name} was {change} while in use: start again once all frames are final."
            )


def _content(paths: Sequence[Path], stamps: Sequence[Stamp]) -> list[object]:
    """Identify each file by all its bytes or, in a large sequence, by its stamp and a sample."""
    small = sum(size for size, _ in stamps) <= WHOLE_HASH_BYTES
    parts: list[object] = []
    for path, stamp in zip(paths, stamps, strict=True):
        with _unchanged(path, stamp):
            parts.append(file_fingerprint(path) if small else (stamp, _sample(path, stamp[0] // 2)))
    return parts


def _sample(path: Path, position: int) -> str:
    with path.open("rb") as file:
        file.seek(position)
        return content_fingerprint([file.read(SAMPLE_BYTES)])
