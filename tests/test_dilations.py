"""Dilations that suit a shot's rate and motion."""

import numpy as np
import pytest
from edits import W, dilations, film, look, quick, take
from hypothesis import given
from hypothesis import strategies as st

from rollingdepth.core.shot import Shot
from rollingdepth.shots import (
    choose_dilations,
)


def test_spans_follow_the_frame_rate() -> None:
    seen, shot = look(take(0, 120)), Shot(0, 120)
    for fps in 23.976, 25, 30:
        assert choose_dilations((1, 10, 25), seen, shot, fps) == (1, 10, 25)
    assert choose_dilations((1, 10, 25), seen, shot, 120) == (1, 40, 100)
    assert choose_dilations((1, 10, 25), seen, shot, 10) == (1, 4, 10)
    assert choose_dilations((1, 25), seen, shot, 1000) == (1, 250)
    assert choose_dilations((25, 2, 1, 3), seen, shot, 10) == (10, 1, 1, 1)  # Strides keep step.


@pytest.mark.parametrize("speed", [3, 6, 12, 20, 40])
def test_a_pan_gets_the_widest_span_that_overlaps(speed: int) -> None:
    limit = 0.7 * W / (2 * speed)  # A snippet's ends then share 30% of the view.
    assert dilations(take(0, 70, speed), 25)[-1] == pytest.approx(limit - 0.5, abs=1)


def test_only_a_long_still_take_gets_a_wider_dilation() -> None:
    seen = look(film(0, np.random.default_rng(0).normal(0, 1, 400)))
    assert choose_dilations((1, 25), seen, Shot(0, 400), 25) == (1, 25, 100)
    assert choose_dilations((1, 25), seen, Shot(100, 250), 25) == (1, 25)
    assert dilations(take(0, 320), 25) == (1, 25)


@quick
@given(st.integers(0, 19), st.integers(1, 20), st.floats(0.5, 1000), st.sampled_from([0, 15]))
def test_dilations_are_well_formed(start: int, length: int, fps: float, speed: int) -> None:
    shot = Shot(start, min(start + length, 20))
    chosen = choose_dilations((1, 10, 25), look(take(0, 20, speed)), shot, fps)
    assert chosen == tuple(sorted(chosen)) and chosen[0] == 1
    assert len(chosen) in (3, 4) and chosen[-1] <= 250
