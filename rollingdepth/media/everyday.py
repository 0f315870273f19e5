"""Everyday image formats and animations, read by Pillow."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile
from torch import Tensor

from ..core.clip import Clip, Frame, Timeline, check_limits, resize_picture
from ..core.fingerprint import content_fingerprint, fingerprint
from ..core.quantise import quantise
from ..core.runtime import Runtime
from ..errors import UserError
from .still import Still, as_rgb, unreadable
from .suffixes import TIFF_SUFFIXES

_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
# Pillow knows more formats, and for some of those it starts another program.
_FORMATS = (
    *_ANIMATED,
    *("JPEG", "TIFF", "BMP", "JPEG2000", "PPM", "PSD", "SGI", "QOI", "DDS", "ICO", "PCX", "TGA"),
    "HEIF",  # Pillow has this only if another program has registered pillow-heif.
)
_HINTS = {
    ".avif": "install Pillow 11.3 or later, or save it as PNG or JPEG",
    ".heic": "save it as JPEG or PNG, since HEIC is not supported",
    ".heif": "save it as JPEG or PNG, since HEIF is not supported",
}
_DEFAULT_DELAY = 100  # Browsers show a frame this many milliseconds if its own delay is unusable.


@contextmanager
def opened_image(file: Path | bytes, name: str) -> Iterator[ImageFile.ImageFile]:
    """Open an image. Any failure to read it, now or later, becomes a message that names it."""
    Image.init()
    formats = [x for x in _FORMATS if x in Image.OPEN]
    try:
        # A stream keeps Pillow from mapping the file, which Windows would then hold locked.
        with (
            file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as stream,
            Image.open(stream, formats=formats) as image,
        ):
            check_limits(name, image.size, 1)
            yield image
    except UserError:
        raise
    except UnidentifiedImageError as error:
        hint = _HINTS.get(Path(name).suffix.lower(), "export it again as PNG, JPEG, TIFF or EXR")
        raise UserError(f"{name} cannot be read as an image: {hint}.") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"{name} has too many pixels: scale it down.") from error
    except Exception as error:  # Each of Pillow's decoders has exceptions of its own.
        raise unreadable(name, error) from error


def image_pixels(image: Image.Image) -> Tensor:
    """Return [H, W, 3] values, in uint8 or in floats where 1 is white."""
    if image.mode == "F" or image.mode.startswith("I"):  # `convert` would clip these to 255.
        values = torch.from_numpy(np.asarray(image).astype(np.float32))
        return as_rgb(values if image.mode == "F" else values / 65535)
    if image.mode != "RGB":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return as_rgb(torch.from_numpy(np.array(image)))


def is_animation(image: Image.Image) -> bool:
    return image.format in _ANIMATED and getattr(image, "is_animated", False)


def read_everyday(path: Path) -> Still:
    """Return a file's first picture."""
    with opened_image(path, path.name) as image:
        notes = []
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            notes.append(f"{path.name} has several pages, and only the first is read.")
        return Still(
            _upright_pixels(image),
            linear=image.mode == "F",
            animated=is_animation(image),
            notes=tuple(notes),
        )


def is_too_deep_for_pillow(path: Path) -> bool:
    """Whether a TIFF or PNG has more than Pillow reads: it cuts 16-bit colour to 8 bits."""
    if path.suffix.lower() not in {".png", *TIFF_SUFFIXES}:
        return False
    try:
        with opened_image(path, path.name) as image:
            if isinstance(image, TiffImageFile):
                bits = max(image.tag_v2.get(BITSPERSAMPLE, [1]))
                # Pillow itself saves 16-bit values as 32-bit integers.
                return bool(bits > 8) and (image.mode, bits) != ("I", 32)
            is_still_png = image.format == "PNG" and not is_animation(image)
            return is_still_png and image.tile[0][3] in ("RGB;16B", "RGBA;16B")
    except UserError:
        return path.suffix.lower() in TIFF_SUFFIXES  # It cannot open float colour at all.


def open_animation(content: bytes, name: str, runtime: Runtime) -> Clip:
    """Open a GIF, or an animated PNG, WebP or AVIF. Each frame keeps its own duration."""
    delays: list[float] = []
    with opened_image(content, name) as image:
        # An animated PNG may begin with a poster, which is not part of the animation.
        first = int(image.info.get("default_image", False))
        for frame in runtime.task("Opening the animation", 0).track(ImageSequence.Iterator(image)):
            frame.load()  # WebP and AVIF give a frame's duration only once it is decoded.
            delay = frame.info.get("duration") or 0
            delays.append(delay if delay > (10 if image.format == "GIF" else 0) else _DEFAULT_DELAY)
            check_limits(name, frame.size, len(delays))
        height, width = _upright_pixels(image).shape[:2]

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        with opened_image(content, name) as image:
            for number in numbers:
                image.seek(first + number)
                pixels = _upright_pixels(image)
                picture = quantise(pixels) if pixels.is_floating_point() else pixels
                yield partial(resize_picture, picture)

    def identify() -> str:
        return fingerprint(content_fingerprint([content]), "animation")

    return Clip(name, width, height, _timeline(delays[first:]), read, identify)


def _upright_pixels(image: Image.Image) -> Tensor:
    image.load()  # Pillow turns a TIFF as it loads it, and then drops the tag.
    return image_pixels(ImageOps.exif_transpose(image))


def _timeline(delays: Sequence[float]) -> Timeline:
    """Return the timing of frames that last `delays` milliseconds each."""
    if len(set(delays)) == 1:
        return Timeline.steady(len(delays), min(1000 / delays[0], 10_000))
    ticks = accumulate((max(1, round(delay)) for delay in delays), initial=0)
    return Timeline(np.array(list(ticks)), Fraction(1, 1000))
