"""From a plate's own values to what a monitor shows, which is what the model was trained on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..core.clip import Frame, Picture, resize_picture
from ..core.quantise import quantise
from ..core.sizes import Size
from ..errors import UserError
from ..settings import check_range
from .aces import aces_view

AUTO, SRGB, LINEAR, TONE_MAPPED = "auto", "sRGB", "linear", "linear tone-mapped"
# These spaces are shown through the ACES view. The values are OpenColorIO's names for them.
_SCENE_SPACES = {
    TONE_MAPPED: "Linear Rec.709 (sRGB)",
    "ACEScg": "ACEScg",
    "ACES2065-1": "ACES2065-1",
    "ACEScct": "ACEScct",
    "ACEScc": "ACEScc",
    "linear Rec.2020": "Linear Rec.2020",
    "LogC3": "ARRI LogC3 (EI800)",
    "LogC4": "ARRI LogC4",
    "S-Log3": "S-Log3 S-Gamut3",
    "S-Log3 Cine": "S-Log3 S-Gamut3.Cine",
    "V-Log": "V-Log V-Gamut",
    "Log3G10": "Log3G10 REDWideGamutRGB",
    "Canon Log 2": "CanonLog2 CinemaGamut D55",
    "Canon Log 3": "CanonLog3 CinemaGamut D55",
    "Apple Log": "Apple Log",
    "Blackmagic Film 5": "BMDFilm WideGamut Gen5",
    "DaVinci Intermediate": "DaVinci Intermediate WideGamut",
    "Cineon": "ADX10",
}
COLOUR_SPACES = (AUTO, SRGB, LINEAR, *_SCENE_SPACES)
EXPOSURE_LIMITS = (-20, 20)
_OTHER_NAMES = {"Rec.709": SRGB, "LogC": "LogC3", "ACES": "ACES2065-1"} | {
    long: short for short, long in _SCENE_SPACES.items()
}
_HALF_MAX = 65504

Chromaticities = tuple[float, ...]
"""The x and y of red, green, blue and white."""
REC_709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_ACES_PRIMARIES = {
    "ACEScg": (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767),
    "ACES2065-1": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767),
}


@dataclass(frozen=True)
class Colour:
    """How values are shown. `auto` shows them as they are, unless a file says what they mean."""

    space: str = AUTO
    exposure: float = 0.0
    """Stops."""
    primaries: Chromaticities | None = None
    """Of linear values, where they are not those of Rec.709."""

    @classmethod
    def named(cls, space: str | None, exposure: float = 0.0) -> Colour:
        """Return the colour that a user typed, in any case and with any punctuation."""
        check_range("exposure", exposure, *EXPOSURE_LIMITS)
        names = _OTHER_NAMES | {name: name for name in COLOUR_SPACES}
        for typed, name in names.items():
            if _letters(typed) == _letters(str(space or AUTO)):
                return cls(name, float(exposure))
        raise UserError(f"The colour space is {space!r}: choose from {', '.join(COLOUR_SPACES)}.")

    @property
    def changes_nothing(self) -> bool:
        return self.space in (AUTO, SRGB) and not self.exposure

    def frame(self, pixels: Tensor) -> Frame:
        """Return [H, W, 3] values, uint8 or float, as a frame."""
        if not self.changes_nothing:
            return partial(self._show, pixels)
        picture = pixels if pixels.dtype == torch.uint8 else quantise(pixels.nan_to_num())
        return partial(resize_picture, picture)

    def _show(self, pixels: Tensor, size: Size) -> Picture:
        values = pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()
        values = values.nan_to_num().clamp_(-_HALF_MAX, _HALF_MAX)
        # The transform costs far more than the resize, so it runs on the smaller of the two sizes.
        if size[0] * size[1] < values.shape[0] * values.shape[1]:
            values = resize_picture(values, size)
        return resize_picture(quantise(self._to_display(values)), size)

    def _to_display(self, values: Tensor) -> Tensor:
        gain = 2**self.exposure
        if self.primaries:
            matrix = np.linalg.solve(_to_xyz(REC_709), _to_xyz(self.primaries))
            values = values @ torch.from_numpy(matrix.T).float()
        if self.space in _SCENE_SPACES:
            return aces_view(values, _SCENE_SPACES[self.space], gain)
        light = values if self.space == LINEAR else _decode_srgb(values)
        return _encode_srgb(light * gain)


def linear_colour(primaries: Sequence[float] | None, exposure: float) -> Colour:
    """Return the colour of linear light, with the chromaticities that its file states."""
    # The last two numbers are the white point, which a careless writer leaves at 0.
    if not primaries or not primaries[-1] > 0 or np.allclose(primaries, REC_709, atol=2e-3):
        return Colour(LINEAR, exposure)
    for name, known in _ACES_PRIMARIES.items():
        if np.allclose(primaries, known, atol=2e-3):
            return Colour(name, exposure)
    return Colour(LINEAR, exposure, tuple(primaries))


def _encode_srgb(light: Tensor) -> Tensor:
    light = light.clamp(0, 1)
    return torch.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _decode_srgb(values: Tensor) -> Tensor:
    values = values.clamp(min=0)
    return torch.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _to_xyz(chromaticities: Chromaticities) -> np.typing.NDArray[np.float64]:
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    primaries, white = points[:, :3], points[:, 3] / y[3]
    return np.asarray(primaries * np.linalg.solve(primaries, white))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
