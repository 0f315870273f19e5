"""Whether two frames, perhaps far apart, show the same scene."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .matching import texture_of
from .measure import Survey

SLIDE = 4  # Cells that a miniature may have moved: a quarter of the picture.
MIN_LIKENESS = 0.5  # Unrelated miniatures seldom correlate this well, even at their best shift.
MIN_UNMOVED = 0.7  # The same without a shift. Higher, since a match overrules measured motion.
MAX_PALETTE_GAP = 8.0  # Levels. Motion rearranges a scene's colours, but keeps them within this.


def same_scene(survey: Survey, first: int, second: int) -> bool:
    """Whether the frames share their shapes or their colours. Either one prevents a cut."""
    return (
        same_shapes(survey, first, second) or _palette_gap(survey, first, second) < MAX_PALETTE_GAP
    )


def same_shapes(survey: Survey, first: int, second: int) -> bool:
    """Whether the frames' miniatures correlate at some shift, whatever their brightness."""
    a, b = texture_of(survey.miniature[[first, second]].astype(np.float32))[1]
    shifted = sliding_window_view(np.pad(b, SLIDE), a.shape)
    agreement = (shifted * a).sum(axis=(2, 3))
    energy = float(np.sqrt(np.square(a).sum() * np.square(b).sum()))
    return bool(agreement.max() > MIN_LIKENESS * energy)


def same_view(
    survey: Survey, first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """For each pair of frames, whether they show the same shapes in the same places."""
    pairs = texture_of(survey.miniature[np.stack([first, second])].astype(np.float32))[1]
    # A horizon looks the same all through a pan, and a wall's edge all through a tilt.
    pairs -= pairs.mean(axis=-1, keepdims=True)
    pairs -= pairs.mean(axis=-2, keepdims=True)
    energy = np.sqrt(np.square(pairs).sum(axis=(2, 3)).prod(axis=0))
    alike: NDArray[np.bool_] = pairs.prod(axis=0).sum(axis=(1, 2)) > MIN_UNMOVED * energy
    return alike


def _palette_gap(survey: Survey, first: int, second: int) -> float:
    """The mean difference in levels between the frames' colours, wherever in the frame they are."""
    a, b = np.sort(survey.colours[[first, second]].reshape(2, 3, -1).astype(np.int16))
    return float(np.abs(a - b).mean())
