"""Choosing the snippets: the one place where frame numbers are worked out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..core.clip import Clip
from ..core.runtime import Runtime
from ..core.shot import Shot
from ..core.sizes import working_size
from ..core.values import Plan
from ..jobs.folder import JobFolder
from ..settings import Settings
from .split import find_shots, given_cuts
from .survey import Surveyor


def sample(clip: Clip, settings: Settings, runtime: Runtime, job: JobFolder | None = None) -> Plan:
    """Split a clip into shots and lay snippets over each."""
    outline = outline_plan(clip, settings)
    job = job or JobFolder.temporary(runtime.scratch)
    return finish_plan(outline, Surveyor(clip), job, runtime)


def outline_plan(clip: Clip, settings: Settings) -> Plan:
    """Return the plan as far as it is known without reading a frame: it has only the given cuts.

    This finds mistakes in the settings, and has about as much work in it as the finished plan.
    """
    bounds = [0, *given_cuts(settings, len(clip)), len(clip)]
    shots = [(Shot(start, end), settings.dilations) for start, end in pairwise(bounds)]
    return _plan(clip, settings, shots)


def finish_plan(outline: Plan, surveyor: Surveyor, job: JobFolder, runtime: Runtime) -> Plan:
    """Return the plan for the shots that the clip really has."""
    shots = find_shots(surveyor, outline.settings, job, runtime)
    return _plan(outline.clip, outline.settings, shots)


def _plan(clip: Clip, settings: Settings, shots: Sequence[tuple[Shot, Sequence[int]]]) -> Plan:
    tables = []
    for shot, dilations in shots:
        table = shot.start + shot_table(len(shot), dilations, settings)
        tables.append(table[:0] if shot.blank else table)
    size = working_size(clip.size, settings.resolution)
    return Plan(clip, settings, size, tuple(shot for shot, _ in shots), tuple(tables))


def snippet_table(count: int, length: int, dilation: int, stride: int = 1) -> Tensor:
    """Return the [S, length] frame numbers at one dilation, with the last start that fits."""
    last = count - 1 - (length - 1) * dilation
    starts = [*range(0, last, stride), last] if last >= 0 else []
    return torch.tensor(starts, dtype=torch.int64)[:, None] + dilation * torch.arange(length)


def widest_dilation(count: int, length: int, capped: bool) -> int:
    """Return the widest dilation that covers every frame alone, or the reference's cap below it."""
    return max(1, count // length - capped)


def shot_table(count: int, dilations: Sequence[int], settings: Settings) -> Tensor:
    """Return the snippets of a shot of `count` frames, by dilation and then by start.

    Dilation 1 is always among them, at a stride at which neighbours overlap. So every frame is
    covered and, unless snippets are single frames, all are connected.
    """
    length = min(settings.snippet_length, count)
    if length == 1:
        return snippet_table(count, 1, 1)
    strides: dict[int, int] = {}
    for index, dilation in enumerate(dilations):
        if settings.fit_shots:
            dilation = min(dilation, widest_dilation(count, length, capped=True))
        strides.setdefault(dilation, settings.strides[min(index, len(settings.strides) - 1)])
    strides[1] = min(strides.get(1, 1), length - 1)
    return torch.cat([snippet_table(count, length, *pair) for pair in sorted(strides.items())])


def refinement_tables(shots: Sequence[Shot], settings: Settings, step: int) -> list[Tensor]:
    """Return each shot's snippets for one step of refinement, counted from 0."""
    tables = [shot.start + refinement_table(len(shot), settings, step) for shot in shots]
    return [table[:0] if shot.blank else table for shot, table in zip(shots, tables, strict=True)]


def refinement_table(count: int, settings: Settings, step: int) -> Tensor:
    """Return the snippets of one step of refinement, for a shot of `count` frames."""
    length = min(settings.snippet_length, count)
    first = min(settings.refine_dilation, widest_dilation(count, length, settings.fit_shots))
    # This is in floating point, as the reference has it. Exact arithmetic gives another schedule.
    dilation = int((1 - step / settings.refine_steps) * (first - 1)) + 1
    if settings.refine_snippets == "all":
        return snippet_table(count, length, dilation)
    return tiled_table(count, length, dilation, offset=step % length)


def tiled_table(count: int, length: int, dilation: int, offset: int) -> Tensor:
    """Return snippets that hold each frame once, or twice near the ends of the shot.

    The frames that lie `dilation` apart form a chain, which is cut into snippets. A changing
    `offset` moves those cuts, so that no two frames stay apart through all the steps.
    """
    starts: set[int] = set()
    for first in range(dilation):
        chain = range(first, count, dilation)
        places = range(-offset, len(chain), length)
        starts.update(chain[min(max(place, 0), len(chain) - length)] for place in places)
    return torch.tensor(sorted(starts))[:, None] + dilation * torch.arange(length)
