"""Cuts, dissolves and fades, and what only looks like them."""

import tracemalloc
from pathlib import Path
from typing import Any

import av
import numpy as np
import pytest
from edits import (
    CLIPS,
    RADIUS,
    H,
    W,
    clip_of,
    cuts_in,
    dilations,
    film,
    in_bars,
    look,
    only_shot,
    quick,
    screen,
    shots_in,
    take,
    world,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy import ndimage

from rollingdepth import UserError
from rollingdepth.core.shot import Shot
from rollingdepth.shots import (
    choose_dilations,
    find_cuts,
    split_shots,
    survey,
    thumbnail_size,
)


@pytest.mark.parametrize(
    ("source", "wanted"), [((1920, 1080), (192, 108)), ((1, 1), (1, 1)), ((8, 2000), (1, 192))]
)
def test_any_size_is_surveyed(source: tuple[int, int], wanted: tuple[int, int]) -> None:
    assert thumbnail_size(*source) == wanted
    seen = survey([np.full((wanted[1], wanted[0], 3), 90, np.uint8)])
    assert find_cuts(seen, 30) == []
    assert only_shot(np.full((1, *source[::-1], 3), 90)) == Shot(0, 1, blank=True)


@quick
@given(st.lists(st.integers(0, 11), max_size=8))
def test_shots_hold_every_frame_once(cuts: list[int]) -> None:
    shots = split_shots(look(take(0, 12)), cuts)
    assert [i for shot in shots for i in range(shot.start, shot.end)] == list(range(12))
    assert {shot.start for shot in shots} == {0, *cuts}
    assert min(map(len, shots)) > 0


def test_bad_input_is_named() -> None:
    seen = look(take(0, 3))
    with pytest.raises(UserError, match=r"cuts has 3.*1 to 2"):
        shots_in(clip_of(take(0, 3)), cuts=(3,))
    with pytest.raises(ValueError, match="rate is 0"):
        find_cuts(seen, 0)
    with pytest.raises(ValueError, match="no frames"):
        survey([])
    with pytest.raises(ValueError, match="float32"):
        survey(take(0, 1))


def test_a_survey_keeps_little_of_a_frame() -> None:
    frame = take(0, 1)[0].astype(np.uint8)
    survey([frame, frame])  # Fill the caches.
    tracemalloc.start()
    seen = survey(frame.copy() for _ in range(200))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 1000 * len(seen)
    assert peak < frame.nbytes * len(seen) / 3


@quick
@given(st.lists(st.integers(8, 14), min_size=1, max_size=3), st.sampled_from([0, 1, 6]))
def test_cuts_are_found_on_the_frame(lengths: list[int], speed: int) -> None:
    parts = [take(seed, length, speed) for seed, length in enumerate(lengths)]
    assert cuts_in(*parts) == np.cumsum(lengths)[:-1].tolist()


def test_hard_cases_of_a_cut() -> None:
    assert cuts_in(take(0, 15), take(1, 3), take(2, 15)) == [15, 18]
    assert cuts_in(take(0, 15), film(0, [5 * W] * 15)) == [15]  # The same colours.
    assert cuts_in(take(0, 15), take(1, 15), take(0, 15)) == [15, 30]
    assert cuts_in(in_bars(np.concatenate([take(0, 15), take(1, 15)]), 44, 0, 44, 0)) == [15]
    assert cuts_in(take(0, 15), screen(255, 2), take(1, 15)) in ([15], [16], [17])


@pytest.mark.parametrize("length", [1, 2, 5])
@pytest.mark.parametrize(("gain", "glare"), [(2.2, 0), (1, 130), (0, 255), (0, 0)])
def test_a_flash_is_no_cut(length: int, gain: float, glare: float) -> None:
    frames = take(0, 30)
    frames[12 : 12 + length] = frames[12 : 12 + length] * gain + glare
    assert cuts_in(frames) == []


@pytest.mark.parametrize("length", [4, 8, 16])
def test_a_whip_pan_is_no_cut_and_narrows_the_span(length: int) -> None:
    lefts = W * (1 - np.cos(np.pi * np.clip((np.arange(60) - 25) / length, 0, 1)))
    frames = film(0, lefts)
    for frame, speed in zip(frames, np.gradient(lefts), strict=True):
        frame[:] = ndimage.uniform_filter1d(frame, max(1, int(speed / 2)), axis=1)
    assert cuts_in(frames) == []
    assert length == 4 or dilations(frames, 25)[-1] < 10


@pytest.mark.parametrize("speed", [20, 60, 130])
def test_something_crossing_the_lens_is_no_cut(speed: int) -> None:
    frames = take(0, 60, speed=0)
    for index, frame in enumerate(frames):
        front = (index - 20) * speed
        frame[:, max(front - 2 * W, 0) : max(front, 0)] = 30
    assert cuts_in(frames) == []
    assert dilations(frames, 25) == (1, 25)


@pytest.mark.parametrize(("repeats", "fps"), [(1, 5), (3, 24), (6, 30)])
def test_jerky_motion_is_no_cut(repeats: int, fps: int) -> None:
    assert cuts_in(take(0, 10, speed=30).repeat(repeats, axis=0), fps=fps) == []


@pytest.mark.parametrize("length", [1, 6, 15, 40])
def test_a_dissolve_splits_once_near_its_middle(length: int) -> None:
    mix = np.clip((np.arange(30 + length) - 14) / (length + 1), 0, 1)[:, None, None, None]
    (cut,) = cuts_in(take(0, len(mix), 0.1) * (1 - mix) + take(1, len(mix), 0.1) * mix)
    assert abs(cut - (15 + length / 2)) <= 1 + length / 5


@pytest.mark.parametrize("length", [4, 15])
def test_a_fade_splits_only_different_scenes(length: int) -> None:
    gain = np.minimum(np.arange(25) / length, 1)[:, None, None, None]
    assert cuts_in(take(0, 25) * gain[::-1], take(1, 25) * gain) == [25]
    assert cuts_in(take(0, 25, 0) * gain[::-1], take(0, 25, 0) * gain) == []
    assert cuts_in(take(0, 25) * gain, take(0, 37)[24:]) == []


@pytest.mark.parametrize(("ground", "ink"), [(0, 255), (255, 0), ((20, 40, 160), 255)])
def test_a_title_card_is_a_shot_like_any_other(ground: Any, ink: int) -> None:
    title = write(screen(ground, 15), "Chapter One", 36, 12, ink)
    shots = shots_in(clip_of(take(0, 15), title, take(0, 15)))
    assert shots == (Shot(0, 15), Shot(15, 30), Shot(30, 45))


def test_a_fade_is_found_behind_a_logo() -> None:
    gain = np.minimum(np.arange(25) / 15, 1)[:, None, None, None]
    frames = np.concatenate([take(0, 25) * gain[::-1], take(1, 25) * gain])
    assert cuts_in(write(frames, "TV 1", H - 8, 8)) == [25]


def test_a_figure_that_comes_closer_on_a_green_screen_is_one_shot() -> None:
    green = np.array([0, 177, 64])
    frames = [np.where(radius > RADIUS, world(0)[:, :W], green) for radius in np.arange(3, 50, 0.5)]
    assert cuts_in(np.stack(frames)) == []


@pytest.mark.parametrize("size", [(16, 16), (40, 56), (108, 192)])
def test_noise_is_one_ordinary_shot(size: tuple[int, int]) -> None:
    frames = np.random.default_rng(0).integers(0, 256, (30, *size, 3))
    assert cuts_in(frames) == []
    assert only_shot(frames) == Shot(0, 30)
    assert dilations(frames, 24) == (1, 25)


def test_the_reference_frames_are_one_shot() -> None:
    frames = load_file(Path(__file__).parent / "reference" / "expected.safetensors")["frames"]
    assert cuts_in(frames) == []
    assert only_shot(frames) == Shot(0, len(frames))


@pytest.mark.skipif(not CLIPS.is_dir(), reason="needs the real clips")
def test_a_real_edit_with_captions_and_passing_trees() -> None:
    with av.open(str(CLIPS / "road_10_bit.webm")) as container:
        frames = (frame.reformat(192, 108, "rgb24") for frame in container.decode(video=0))
        seen = survey(frame.to_ndarray().astype(np.uint8) for frame in frames)
    shots = split_shots(seen, find_cuts(seen, 24))
    assert shots == [Shot(0, 42), Shot(42, 69), Shot(69, 72)]  # Model-labelled.
    assert {choose_dilations((1, 25), seen, shot, 24) for shot in shots} == {(1, 25)}
