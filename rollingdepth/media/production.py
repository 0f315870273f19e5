"""EXR, DPX and deep TIFF, read by OpenImageIO."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.clip import check_limits
from ..errors import UserError
from .sequences import check_utf8, listed
from .still import Still, Window, as_rgb, unreadable

_CHOOSING_A_READER = threading.Lock()
_BEAUTY_LAYERS = ("", "rgba", "rgb", "combined", "beauty", "image", "finalimage", "c")
_COLOUR_IDS = {
    "lin_ap1_scene": "ACEScg",
    "acescg": "ACEScg",
    "lin_ap0_scene": "ACES2065-1",
    "lin_rec2020_scene": "linear Rec.2020",
    "srgb_rec709_display": "sRGB",
    "srgb_rec709_scene": "sRGB",
}
# For each EXIF orientation: whether to transpose, and then which axes to flip.
_TO_UPRIGHT = {
    2: (False, [1]),
    3: (False, [0, 1]),
    4: (False, [0]),
    5: (True, []),
    6: (True, [1]),
    7: (True, [0, 1]),
    8: (True, [0]),
}


def read_plate(path: Path, window: Window | None = None) -> Still:
    """Read a file's colour within `window`, which is by default the frame as it is displayed."""
    with _opened(path) as file:
        kind = file.format_name()
        part, channels, notes = _find_colour(file, path) if kind == "openexr" else (0, None, [])
        spec = file.spec(part)
        check_limits(path.name, (spec.width, spec.height), 1)
        pixels = _read_channels(file, path, part, channels or range(min(3, spec.nchannels)))

    display = None
    if kind == "openexr":
        data, display = _windows(spec)
        pixels = _within(pixels, data, window or display, path)
        if window is None and enclosing([data, display]) != display:
            notes.append(f"{path.name} has overscan, which is left out unless you ask for it.")
    else:
        transpose, flips = _TO_UPRIGHT.get(spec.get("Orientation"), (False, []))
        pixels = pixels.transpose(0, 1) if transpose else pixels
        pixels = pixels.flip(flips) if flips else pixels
    if kind == "cineon" or spec.get("dpx:Transfer") in ("Printing density", "Logarithmic"):
        notes.append(f"{path.name} is marked as log: if it is, set its colour space.")
    return Still(
        as_rgb(pixels),
        linear=kind == "openexr" or str(spec.format) in ("half", "float", "double"),
        primaries=spec.get("chromaticities"),
        colour_space=_COLOUR_IDS.get(spec.get_string_attribute("colorInteropID").lower()),
        pixel_aspect=_pixel_aspect(spec) if kind in ("openexr", "dpx") else Fraction(1),
        display_window=display,
        fps=_rate(spec),
        timecode=_timecode(spec),
        notes=tuple(notes),
    )


def overscan_window(path: Path) -> Window | None:
    """Return the window that holds both an EXR's frame and all its pixels."""
    with _opened(path) as file:
        if file.format_name() != "openexr":
            return None
        spec = file.spec(_find_colour(file, path)[0])
    return enclosing(_windows(spec))


def enclosing(windows: Sequence[Window]) -> Window:
    lefts, tops, rights, bottoms = zip(*windows, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import OpenImageIO
    except ImportError as error:
        raise UserError(
            f"{path.name} needs OpenImageIO, which does not load ({error}): install this pack's "
            "requirements.txt again."
        ) from error

    check_utf8(path)
    options = OpenImageIO.ImageSpec()
    options["oiio:UnassociatedAlpha"] = 1  # This leaves the colour as it is stored.
    file = OpenImageIO.ImageInput.open(str(path), options)
    problem = OpenImageIO.geterror()
    if file is None and "Subsampled" in problem:
        # From 3.1 on, luminance-chroma EXR needs the older reader, which only a global chooses.
        with _CHOOSING_A_READER:
            chosen = OpenImageIO.get_int_attribute("openexr:core")
            OpenImageIO.attribute("openexr:core", 0)
            file = OpenImageIO.ImageInput.open(str(path), options)
            OpenImageIO.attribute("openexr:core", chosen)
    if file is None:
        raise unreadable(path.name, problem)
    try:
        yield file
    except UnicodeDecodeError as error:
        raise unreadable(path.name, "its header has text that is not UTF-8") from error
    finally:
        file.close()


def _find_colour(file: Any, path: Path) -> tuple[int, list[int], list[str]]:
    """Return the part of an EXR that holds the picture, its channels there, and any notes."""
    layers: dict[tuple[int, str], dict[str, int]] = {}
    part = 0
    while file.seek_subimage(part, 0):
        spec = file.spec()
        for index, name in enumerate(() if spec.deep else spec.channelnames):
            layer, _, channel = name.rpartition(".")
            layers.setdefault((part, layer), {})[channel.upper()] = index
        part += 1
    if not layers:
        raise UserError(f"{path.name} is a deep EXR: flatten it, and save it as an ordinary one.")

    pictures = {
        place: [channels[name] for name in names]
        for names in (["Y"], ["R", "G", "B"], ["RED", "GREEN", "BLUE"])
        for place, channels in layers.items()
        if channels.keys() >= set(names) and (len(names) > 1 or "X" not in channels)
    }
    beauty = [x for x in pictures if x[1].rpartition(".")[2].lower() in _BEAUTY_LAYERS]
    if beauty or len(pictures) == 1:
        part, layer = min(beauty or pictures, key=lambda x: (bool(x[1]), -len(pictures[x]), x[0]))
        notes = [f"The layer {layer} of {path.name} is read as its picture."] if layer else []
        return part, pictures[part, layer], notes
    names = [f"{layer}.{name}".lstrip(".") for (_, layer), x in layers.items() for name in x]
    if len(names) == 1:
        return 0, [0], [f"{path.name} has only the channel {names[0]}, which is read as grey."]
    raise UserError(
        f"{path.name} has no main R, G and B channels, only {listed(names, 9)}: save the picture "
        "as RGB."
    )


def _read_channels(file: Any, path: Path, part: int, channels: Sequence[int]) -> Tensor:
    first = min(channels)
    values = file.read_image(part, 0, first, max(channels) + 1, "float")
    # Version 3.0 returns a TIFF that is cut short with black rows, and only flags the error.
    if values is None or file.has_error or values.ndim != 3:
        raise unreadable(path.name, file.geterror() or "it is not a flat image")
    order = [channel - first for channel in channels]
    pixels = torch.from_numpy(values)
    return pixels if order == list(range(values.shape[2])) else pixels[..., order]


def _windows(spec: Any) -> list[Window]:
    """Return an EXR's data window and its display window."""
    # For a cube map, OpenImageIO gives one face as the display window.
    is_cube = spec.get("textureformat") == "CubeFace Environment"
    regions = spec.roi, spec.roi if is_cube else spec.roi_full
    return [(x.xbegin, x.ybegin, x.xend - 1, x.yend - 1) for x in regions]


def _within(pixels: Tensor, data: Window, wanted: Window, path: Path) -> Tensor:
    """Crop or pad the pixels of a data window to another window. What is not stored is black."""
    if data == wanted:
        return pixels
    width, height = wanted[2] - wanted[0] + 1, wanted[3] - wanted[1] + 1
    check_limits(path.name, (width, height), 1)
    left, top = max(data[0], wanted[0]), max(data[1], wanted[1])
    right, bottom = min(data[2], wanted[2]) + 1, min(data[3], wanted[3]) + 1

    def overlap(window: Window) -> tuple[slice, slice]:
        x, y = window[:2]
        return slice(top - y, bottom - y), slice(left - x, right - x)

    result = pixels.new_zeros(height, width, pixels.shape[2])
    if left < right and top < bottom:
        result[overlap(wanted)] = pixels[overlap(data)]
    return result


def _pixel_aspect(spec: Any) -> Fraction:
    aspect = spec.get_float_attribute("PixelAspectRatio", 1)
    return Fraction(aspect).limit_denominator(1000) if 0.1 <= aspect <= 10 else Fraction(1)


def _rate(spec: Any) -> float | None:
    names = ("FramesPerSecond", "dpx:FrameRate", "dpx:TemporalFrameRate")
    # DPX fills a field that is not set with ones, which read as NaN.
    return next(
        (rate for name in names if 1 <= (rate := spec.get_float_attribute(name)) <= 1000), None
    )


def _timecode(spec: Any) -> str | None:
    """Decode SMPTE 12M's packed time: two decimal digits a byte, with flags in the spare bits."""
    packed = spec.get("smpte:TimeCode")
    if not packed:
        return None
    digits = f"{packed[0] & 0x3F7F7F3F:08x}"
    if not digits.isdecimal():
        return None
    separator = ";" if packed[0] & 0x40 else ":"  # The flag marks drop-frame timecode.
    frame = int(digits[6:])
    if round(_rate(spec) or 0) > 30:  # The digits then count pairs, and a flag marks the second.
        frame = 2 * frame + bool(packed[0] & 0x8000)
    return f"{digits[:2]}:{digits[2:4]}:{digits[4:6]}{separator}{frame:02}"
