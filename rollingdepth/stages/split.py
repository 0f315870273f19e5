"""Splitting a clip into shots, each with dilations that suit it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..core.runtime import Runtime
from ..core.shot import Box, Shot
from ..errors import UserError
from ..jobs.folder import JobFolder
from ..settings import Settings
from ..shots import (
    choose_dilations,
    find_cuts,
    mark_bars,
    mark_blanks,
    split_shots,
)
from .survey import Surveyor

MAX_LISTED = 6
"""The most runs of frames that a note spells out."""


def find_shots(
    surveyor: Surveyor, settings: Settings, job: JobFolder, runtime: Runtime
) -> list[tuple[Shot, tuple[int, ...]]]:
    """Return each shot with its dilations: one for each in the settings, and any extra one last."""
    clip = surveyor.clip
    given = given_cuts(settings, len(clip))
    measured = surveyor.finish(job, runtime)
    cuts = find_cuts(measured, float(clip.fps)) if settings.cuts == "auto" else given
    shots = split_shots(measured, cuts)

    def read(frames: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        if not frames:
            return
        task = runtime.task("Checking bars and blank screens", len(frames))
        for picture in task.track(clip.read(frames=frames)):
            yield picture.numpy()

    if settings.fit_shots and settings.detect_blanks:
        shots = mark_blanks(shots, measured, read)
    if settings.fit_shots and settings.detect_bars:
        shots = mark_bars(shots, measured, read)

    result = []
    for shot in shots:
        dilations = settings.dilations
        if settings.auto_dilations:
            fps = float(clip.timeline.rate(shot.start, shot.end))
            dilations = choose_dilations(dilations, measured, shot, fps)
        result.append((shot, dilations))
    return result


def given_cuts(settings: Settings, count: int) -> list[int]:
    """Return the user's cuts in order, if they lie in a clip of `count` frames."""
    given = [] if settings.cuts == "auto" else sorted(set(settings.cuts) - {0})
    if given and not 0 < given[0] <= given[-1] < count:
        raise UserError(
            f"cuts has {', '.join(map(str, given))}, but the clip has {count} frames: give "
            f"frame numbers from 1 to {count - 1}."
        )
    return given


def shot_notes(shots: Sequence[Shot]) -> tuple[str, ...]:
    """Return a sentence for the user about the blank shots, and one about the bars, if any."""
    notes = []
    if blank := [shot for shot in shots if shot.blank]:
        notes.append(
            f"The picture is one flat colour in {_frames_of(blank)}, so depth there is set to far. "
            "Turn off blank detection to estimate it anyway."
        )
    if barred := [shot for shot in shots if shot.picture != Box()]:
        notes.append(
            f"There are black bars {_sides_of(barred)} in {_frames_of(barred)}, so depth in the "
            "bars is set to far. Turn off bar detection to estimate the whole frame."
        )
    return tuple(notes)


def _frames_of(shots: Sequence[Shot]) -> str:
    """Return text such as `frames 0 to 14, 80 to 99`. Neighbouring shots make one run."""
    starts, ends = {shot.start for shot in shots}, {shot.end for shot in shots}
    runs = list(zip(sorted(starts - ends), sorted(ends - starts), strict=True))
    words = [f"{start} to {end - 1}" if end - start > 1 else str(start) for start, end in runs]
    more = f" and {len(runs) - MAX_LISTED} more places" if len(runs) > MAX_LISTED else ""
    noun = "frame" if sum(map(len, shots)) == 1 else "frames"
    return f"{noun} {', '.join(words[:MAX_LISTED])}{more}"


def _sides_of(shots: Sequence[Shot]) -> str:
    found = {
        "above and below the picture": any(s.picture.top or s.picture.bottom < 1 for s in shots),
        "at the sides": any(s.picture.left or s.picture.right < 1 for s in shots),
    }
    return " and ".join(words for words, present in found.items() if present)
