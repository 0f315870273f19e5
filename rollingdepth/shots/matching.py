"""How much of one frame is found again in the next, despite motion and changes of light."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, sparse

Floats = NDArray[np.float32]

SIDE = 48  # Frames are compared as squares this wide: enough for shapes, too coarse for grain.
BLOCKS = 4  # Blocks a side, each free to move alone. Smaller ones would match anything by chance.
REACH = 3  # Cells that a block may move, on top of the camera's motion.
FAINT = 1.5  # Grey levels. Texture below this is noise, and is not amplified.
FLOOR = 0.005  # Texture energy a cell that counts as none, so that two bare frames match.
MIN_FOUND = 0.7  # Correlation at which a block counts as found.
MIN_PASSING = 0.75  # Cells. From this speed on, what moves can be told from what stays.
MIN_STILL = 0.25  # If this share of blocks stays, the motion is a passer-by's and not the view's.


class Features(NamedTuple):
    """A frame prepared for matching."""

    grey: Floats
    """[SIDE, SIDE] in grey levels."""
    texture: Floats
    """`grey` without its local brightness and contrast."""
    spectrum: NDArray[np.complex64]
    detail: float
    """The strength of the fine detail, in grey levels."""


def shrink(image: Floats, side: int) -> Floats:
    """An image [..., h, w] as [..., side, side], each cell the mean of what it covers."""
    for _ in range(2):
        rows = np.moveaxis(image, -2, 0)
        cells = _coverage(len(rows), side) @ rows.reshape(len(rows), -1)
        image = np.moveaxis(cells.reshape(side, *rows.shape[1:]), 0, -1)  # This swaps h and w.
    return image


def texture_of(grey: Floats) -> tuple[Floats, Floats]:
    """The fine detail of square images [..., n, n], and that detail at an even contrast."""
    near, far = _blur(grey.shape[-1], 1.5), _blur(grey.shape[-1], 3.0)
    fine = grey - near @ grey @ near.T
    return fine, fine / np.sqrt(far @ (fine * fine) @ far.T + np.float32(FAINT**2))


def features_of(luma: Floats) -> Features:
    """Prepare a picture [h, w] for `match`."""
    grey = shrink(luma, SIDE)
    fine, texture = texture_of(grey)
    spectrum = fft.rfft2(texture, (2 * SIDE, 2 * SIDE))  # Padded, so that shifts do not wrap round.
    return Features(grey, texture, spectrum, float(np.sqrt((fine * fine).mean())))


def match(before: Features, after: Features) -> tuple[float, tuple[float, float]]:
    """The share of texture that did not carry over, 0 to 1, and the shift (y, x) in frames."""
    dy, dx = _camera_shift(before, after)
    speed = max(abs(dy), abs(dx))
    change, still = _match_blocks(before.texture, after.texture, 0, 0)
    if REACH - 1 < speed <= SIDE // 2:
        change = min(change, _match_blocks(before.texture, after.texture, round(dy), round(dx))[0])
    featureless = min(before.detail, after.detail) < FAINT / 4
    if featureless or (speed > MIN_PASSING and still >= MIN_STILL):
        return change, (0.0, 0.0)
    return change, (dy / SIDE, dx / SIDE)


def _camera_shift(before: Features, after: Features) -> tuple[float, float]:
    """The peak of the cross-correlation, to a fraction of a cell."""
    surface = fft.irfft2(after.spectrum * before.spectrum.conj())
    size = len(surface)
    y, x = divmod(int(surface.argmax()), size)
    dy = _vertex(surface[y - 1, x], surface[y, x], surface[(y + 1) % size, x])
    dx = _vertex(surface[y, x - 1], surface[y, x], surface[y, (x + 1) % size])
    return (y + SIDE) % size - SIDE + dy, (x + SIDE) % size - SIDE + dx


def _vertex(left: float, peak: float, right: float) -> float:
    curvature = float(left - 2 * peak + right)
    return float(left - right) / (2 * curvature) if curvature < 0 else 0.0


def _match_blocks(before: Floats, after: Floats, dy: int, dx: int) -> tuple[float, float]:
    """Let each block find its best offset near (dy, dx).

    Returns one minus the correlation that results, and the share of blocks found right at (dy, dx).
    """
    margin = SIDE // 2 + REACH
    canvas = np.zeros((SIDE + 2 * margin, SIDE + 2 * margin), np.float32)
    canvas[margin:-margin, margin:-margin] = after
    y, x, size = margin + dy - REACH, margin + dx - REACH, SIDE + 2 * REACH
    moved = sliding_window_view(canvas[y : y + size, x : x + size], (SIDE, SIDE))
    scores = shrink(moved * before, BLOCKS)
    best = scores.max(axis=(0, 1))
    found = best > MIN_FOUND * shrink(np.square(before), BLOCKS) + 4 * FLOOR
    still = float((found & (scores[REACH, REACH] == best)).mean())
    agreement = best.mean() * SIDE**2
    # What left the frame cannot be found again, so it does not count as change.
    stayed = before[max(-dy, 0) : SIDE - max(dy, 0), max(-dx, 0) : SIDE - max(dx, 0)]
    energy = (np.square(stayed).sum() + np.square(moved[REACH, REACH]).sum()) / 2
    return float(np.clip((energy - agreement) / (energy + FLOOR * SIDE**2), 0, 1)), still


@lru_cache(maxsize=64)
def _coverage(size: int, cells: int) -> sparse.csr_array:
    """[cells, size]: the share of each cell that each pixel covers.

    A dense matrix would wake BLAS's threads, which then spin on every core until the next frame.
    """
    edges = np.linspace(0, size, cells + 1)[:, None]
    covered = np.diff(np.clip(edges - np.arange(size), 0, 1), axis=0)
    return sparse.csr_array(covered * cells / size, dtype=np.float32)


@lru_cache(maxsize=8)
def _blur(size: int, sigma: float) -> Floats:
    """[size, size]: a Gaussian blur as a matrix, which at this size beats a filter."""
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    weights = np.exp(-(distance**2) / 2) * (np.abs(distance) < 4)
    blur: Floats = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return blur
