"""Solving, shot by shot, for each snippet's scale and shift."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..align import adam, solve_scale_shift
from ..align.members import MapIndex
from ..core.regions import inside
from ..core.rows import Rows, View, chunks
from ..core.runtime import Task
from ..core.shot import Shot
from ..core.sizes import resize_maps
from ..core.values import Plan
from ..jobs.chunks import Chunk
from ..jobs.folder import Maker
from ..model.networks import Model
from .layouts import keeps_every_map


@dataclass(frozen=True)
class Decoded:
    """A plan's decoded snippets, sorted by frame."""

    plan: Plan
    index: MapIndex
    kept: Rows
    """At the working size: each frame's mean map, or with `keeps_every_map` all the maps."""
    cells: Rows
    """The cell means of all the maps, [M, h, w]."""

    def maps(self, numbers: Tensor) -> Tensor:
        """Return maps at the working size, as nearly as they are known."""
        if keeps_every_map(self.plan.settings):
            return self.kept[numbers]
        return resize_maps(self.cells[numbers], self.plan.size)


def fitter(decoded: Decoded, model: Model) -> Maker:
    """Return what makes each shot's chunk of [S, 2] scales and shifts."""
    plan = decoded.plan
    places = decoded.index.rows.argsort().split([table.numel() for table in plan.tables])

    def fit(shots: Sequence[int], task: Task) -> Iterator[Chunk]:
        for number in shots:
            shot, table = plan.shots[number], plan.tables[number]
            maps = places[number].view_as(table)
            scale, shift = torch.ones(len(table)), torch.zeros(len(table))
            if plan.settings.solver == "direct" and len(table):
                snippets = _inside_bars(decoded.cells, maps, shot)
                scale, shift = solve_scale_shift(snippets, table - shot.start, task.check)
            elif plan.settings.solver == "adam" and len(table):
                samples, floor = _adam_samples(decoded, maps, shot, task)
                if adam.WORKING_COPIES * samples.nbytes < model.free_memory():
                    samples = samples.to(model.device)
                scale, shift = adam.solve_adam(samples, table - shot.start, floor, task.check)
            task.advance(len(table))
            yield {"fit": torch.stack([scale, shift], dim=1).cpu()}

    return fit


def _inside_bars(rows: Rows, maps: Tensor, shot: Shot) -> Rows:
    """Return the rows that [S, L] numbers select, as [S, L, ...] snippets without their bars."""

    def read(snippets: Tensor) -> Tensor:
        values = inside(rows[maps[snippets].flatten()], shot)
        return values.reshape(len(snippets), -1, *values.shape[1:])

    return View((len(maps), *read(torch.tensor([0])).shape[1:]), read)


def _adam_samples(decoded: Decoded, maps: Tensor, shot: Shot, task: Task) -> tuple[Tensor, float]:
    """Return the pixels that the paper's loss reads, and the least value of all."""
    full_size = View((len(decoded.cells), *decoded.plan.size[::-1]), decoded.maps)
    floor, samples = torch.inf, []
    for snippets in chunks(_inside_bars(full_size, maps, shot)):
        task.check()
        floor = min(floor, float(snippets.min()))
        samples.append(adam.loss_samples(snippets).clone())
    return torch.cat(samples), floor
