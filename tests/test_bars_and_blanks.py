"""Only bars and screens that are provably empty are left out."""

from typing import Any

import numpy as np
import pytest
from edits import (
    COLUMNS,
    RADIUS,
    ROWS,
    H,
    Pixels,
    W,
    clip_of,
    cuts_in,
    in_bars,
    only_shot,
    quick,
    screen,
    shots_in,
    take,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage
from support import write_video

from rollingdepth import open_clip
from rollingdepth.core.shot import Box, Shot
from rollingdepth.stages.split import shot_notes


@quick
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.integers(1, 3000), st.integers(1, 9))
def test_a_box_is_never_empty(sides: list[float], height: int, width: int) -> None:
    for span, size in zip(Box(*sides).pixels(height, width), (height, width), strict=True):
        assert 0 <= span.start < span.stop <= size


def test_a_box_rounds_to_the_nearest_pixel() -> None:
    assert Box(0.14, 0.26, 0.86, 0.74).pixels(10, 20) == (slice(3, 7), slice(3, 17))
    assert Box().pixels(7, 9) == (slice(0, 7), slice(0, 9))


@pytest.mark.parametrize("colour", [0, 16, 255, (0, 177, 64)])
def test_a_grainy_screen_is_blank_unless_a_scene_follows(colour: Any) -> None:
    frames = screen(colour, 40) + np.random.default_rng(0).uniform(-1, 1, (40, H, W, 3))
    assert cuts_in(frames) == []
    assert only_shot(frames).blank
    assert not only_shot(frames, take(0, 1)).blank


def test_the_ends_of_a_fade_are_not_blanked() -> None:
    gain = np.minimum(np.arange(30) / 25, 1)[:, None, None, None] ** 2
    parts = take(0, 30) * gain[::-1], screen(0, 30), take(1, 30) * gain
    _, black, _ = shots_in(clip_of(*parts))
    assert black.blank and black.start <= 30 and black.end >= 60
    assert np.concatenate(parts)[black.start : black.end].max() < 5


def drawn(draw, ground, count=6) -> Pixels:
    """Frames of 960×540, each drawn by `draw(pen, step)`."""
    frames = [Image.new("RGB", (960, 540), ground) for _ in range(count)]
    for step, frame in enumerate(frames):
        draw(ImageDraw.Draw(frame), step)
    return np.stack(frames)


def dancers(pen, step) -> None:
    for index in range(5):
        x, colour = 240 + 80 * index + 2 * step, (40 + 25 * index, 40, 90)
        pen.ellipse([x - 10, 265, x + 10, 285], fill=(200, 150, 120))
        pen.rectangle([x - 15, 285, x + 15, 339], fill=colour)
        for side in (-1, 1):
            pen.line([x + 7 * side, 339, x + 13 * side, 400], fill=colour, width=11)


def stage(pen, step) -> None:
    pen.rectangle([0, 130, 960, 410], fill=(70, 60, 120))
    pen.rectangle([400 + 3 * step, 190, 440 + 3 * step, 390], fill=(200, 30, 30))
    for x in range(20, 960, 80):
        pen.ellipse([x, 430, x + 60, 520], fill=(7, 6, 8))


def stars(pen, step) -> None:
    """Each is too small to show in a thumbnail."""
    pen.point([(x, x * 7 % 540) for x in range(5, 960, 23)], fill=(30, 30, 30))


def window_on_stars(pen, step) -> None:
    stars(pen, step)
    pen.rectangle([0, 130, 960, 410], fill=(70, 60, 120))


def distant_bird(pen, step) -> None:
    pen.ellipse([300 + step, 200, 308 + step, 206], fill=(190, 190, 190))


@pytest.mark.parametrize(
    ("draw", "ground"),
    [
        (dancers, (0, 177, 64)),
        (stage, (2, 2, 3)),
        (stars, (0, 0, 0)),
        (window_on_stars, (0, 0, 0)),
        (distant_bird, (200, 200, 200)),
    ],
)
@pytest.mark.parametrize("encoded", [False, True])
def test_nothing_of_a_real_scene_is_left_out(tmp_path, draw, ground, encoded) -> None:
    frames = drawn(draw, ground)
    clip = open_clip(write_video(tmp_path / "a.mp4", frames)) if encoded else clip_of(frames)
    assert shots_in(clip) == (Shot(0, 6),)


@quick
@given(st.integers(0, 39), st.integers(0, 11), st.integers(0, W - 3), st.booleans())
def test_whatever_enters_a_bar_in_any_frame_is_kept(frame, row, column, below) -> None:
    frames = in_bars(take(0, 40), 0, 14, 0, 14)
    rows = -row - 1 if below else row
    frames[frame, rows, column : column + 3] = 9
    kept = np.zeros((H, W), bool)
    kept[only_shot(frames).picture.pixels(H, W)] = True
    assert not frames[:, ~kept].any()


def test_a_letterbox_that_opens_at_the_end_is_kept() -> None:
    frames = take(0, 100)
    assert only_shot(in_bars(frames[:99], 0, 9, 0, 9), frames[99:]).picture == Box()


def test_what_is_left_out_is_reported_and_can_be_kept() -> None:
    clip = clip_of(screen(0, 15), in_bars(np.concatenate([take(0, 15), take(1, 15)]), 0, 9, 0, 9))
    blank, bars = shot_notes(shots_in(clip))
    assert "one flat colour in frames 0 to 14," in blank
    assert "above and below the picture in frames 15 to 44," in bars
    assert shot_notes(shots_in(clip, detect_bars=False)) == (blank,)
    assert shot_notes(shots_in(clip, detect_blanks=False)) == (bars,)
    assert shot_notes(shots_in(clip, fit_shots=False)) == ()


def test_dark_and_plain_scenes_have_no_bars_and_are_not_blank() -> None:
    scene = take(0, 4)
    y, x = np.abs(ROWS - H / 2)[..., None], np.abs(COLUMNS - W / 2)[..., None]
    lights = np.random.default_rng(0).random((H, W, 1)) < 0.1
    scenes = {
        "dim": scene * 0.05,
        "fog": scene * 0.06 + 180,
        "night sky": scene * (ROWS > 25)[..., None],
        "vignette": scene * np.clip(1.3 - RADIUS / 38, 0, 1),
        "ball on black": scene * (RADIUS < 30),
        "box on black": scene * ((y < 18) & (x < 24)),
        "product on white": np.where(RADIUS < 8, scene, 245),
        "wide product": np.where((y < 7) & (x < 40), scene, 245),
        "distant lights": screen(2, 4) + 150 * (lights & (y < 8)),
        "pen": np.where((y < 2) & (x < 30), screen(20, 4), 245),
    }
    for name, frames in scenes.items():
        assert only_shot(frames) == Shot(0, 4), name


@pytest.mark.parametrize("black", [0, 16])
@pytest.mark.parametrize("bars", [(0, 9, 0, 9), (44, 0, 44, 0), (16, 9, 16, 9), (0, 6, 0, 12)])
def test_bars_are_found_to_the_pixel(bars: tuple[int, int, int, int], black: int) -> None:
    left, top, right, bottom = bars
    frames = in_bars(take(0, 8), *bars)
    frames[:3] *= np.array([0, 0.02, 0.5])[:, None, None, None]  # A fade hides them at first.
    picture = only_shot(frames + black).picture
    assert picture.pixels(H, W) == (slice(top, H - bottom), slice(left, W - right))


@pytest.mark.parametrize("bar", [67, 68, 69, 70, 71])
def test_bars_are_found_to_the_pixel_of_a_large_frame(tmp_path, bar: int) -> None:
    frames = ndimage.zoom(take(0, 3), (1, 7.5, 7.5, 1), order=0).astype(np.uint8)
    frames[:, :bar] = frames[:, -bar:] = 0
    video = open_clip(write_video(tmp_path / "a.mp4", frames))
    for clip, rows in (clip_of(frames), bar), (video, bar - bar % 2):  # Two rows share a colour.
        assert shots_in(clip)[0].picture.pixels(540, 960) == (
            slice(rows, 540 - rows),
            slice(0, 960),
        )


def test_a_bar_with_a_caption_is_picture() -> None:
    frames = write(in_bars(take(0, 4), 0, 10, 0, 10), "Nobody told me about this", H - 5, 7)
    assert only_shot(frames).picture == Box()


def test_bars_belong_to_their_shot() -> None:
    parts = in_bars(take(0, 10), 0, 9, 0, 9), take(1, 10)
    barred, full = shots_in(clip_of(*parts))
    assert (barred.picture.pixels(H, W)[0], full.picture) == (slice(9, H - 9), Box())
    assert only_shot(*parts).picture == Box()
