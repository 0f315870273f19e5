"""The co-alignment stage: snippets are decoded, fitted to each other and merged into one video."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..align.members import MapIndex
from ..core.regions import within_pictures
from ..core.rows import View
from ..core.runtime import Runtime
from ..core.values import Depth, Origin, Snippets
from ..jobs.chunks import Layout, Store
from ..jobs.folder import JobFolder
from ..jobs.packing import stored_maps
from ..model.networks import Model
from .decode import decoder
from .decode_check import checker
from .fit import Decoded, fitter
from .layouts import alignment_layouts
from .merge import merged_frames, merger
from .network_step import fill_by_model
from .split import shot_notes

LEAST_RANGE = 1e-4


def co_align(
    model: Model, snippets: Snippets, job: JobFolder, runtime: Runtime, **options: Any
) -> Depth:
    """Merge snippets into one depth video. `options` override the plan's settings."""
    settings = snippets.plan.settings.override(**options)
    plan = snippets.plan._replace(settings=settings)
    snippets = snippets._replace(plan=plan)
    index = MapIndex(plan.tables, len(plan.clip))
    layouts = alignment_layouts(plan, index, snippets.fingerprint, model)
    runtime = job.expect(layouts, runtime)

    exact, notes = _choose_decoding(model, snippets, index, layouts.check, job, runtime)
    make = decoder(model, snippets, index, exact)
    store = fill_by_model(model, layouts.decoded, make, job, runtime)
    decoded = Decoded(plan, index, stored_maps(store), store.rows("cells"))
    fit = job.fill(layouts.fit, fitter(decoded, model), runtime).rows("fit")[:]
    merged = job.fill(layouts.merged, merger(decoded, fit, layouts.merged), runtime)

    once = int((~exact & (index.counts > 0)).sum()) if settings.decode != "sketch" else None
    origin = snippets.origin._replace(settings=replace(settings, refine_steps=0), decoded_once=once)
    origin = origin.including(model.precision_used, [*shot_notes(plan.shots), *notes, *model.notes])
    return _as_depth(decoded, fit, merged, origin)


def _choose_decoding(
    model: Model,
    snippets: Snippets,
    index: MapIndex,
    layout: Layout,
    job: JobFolder,
    runtime: Runtime,
) -> tuple[Tensor, tuple[str, ...]]:
    """Return which of the N frames to decode exactly, and what the user should know of it."""
    count, decode = len(snippets.plan.clip), snippets.plan.settings.decode
    if decode in ("exact", "sketch"):
        return torch.full((count,), decode == "exact"), ()
    exact = job.fill(layout, checker(model, snippets, index, layout), runtime).rows("exact")[:] > 0
    if decode == "auto":
        return exact, ()
    note = (
        f"With decode on auto, {int(exact.sum()):,} of {count:,} frames would be decoded exactly."
    )
    return torch.zeros_like(exact), (note,) if exact.any() else ()


def _as_depth(decoded: Decoded, fit: Tensor, merged: Store, origin: Origin) -> Depth:
    """Return the merged frames, which are brought to each shot's range as they are read."""
    plan, gain, offset = decoded.plan, merged.rows("gain")[:], merged.rows("offset")
    low, high = merged.rows("range")[:].T
    for shot in plan.shots:
        frames = slice(shot.start, shot.end)
        low[frames], high[frames] = low[frames].min(), high[frames].max()
    low, extent = low[:, None, None], (high - low).clamp_min(LEAST_RANGE)[:, None, None]

    def read_maps(frames: Tensor) -> Tensor:
        maps = merged_frames(decoded, fit, frames, gain[frames], offset[frames])
        return maps.sub_(low[frames]).div_(extent[frames]).clamp_(0, 1)

    def read_disagreement(frames: Tensor) -> Tensor:
        return merged.rows("disagreement")[frames].div_(extent[frames])

    maps = View((len(plan.clip), *plan.size[::-1]), read_maps)
    extents = ((merged.rows("extents")[:] - low[:, 0]) / extent[:, 0]).clamp(0, 1)
    return Depth(
        plan.clip,
        plan.shots,
        within_pictures(maps, plan.shots),
        extents,
        merged.layout.key,
        origin,
        disagreement=within_pictures(View(offset.shape, read_disagreement), plan.shots),
    )
