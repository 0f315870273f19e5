"""What each step of a job stores, and under which key.

The stages fill these layouts, and the estimates of disk space and time add them up, so the two
cannot disagree. Where no model is given, a layout is good for those estimates only.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from ..align.members import MapIndex
from ..core.clip import Clip
from ..core.fingerprint import content_fingerprint, fingerprint
from ..core.shot import Shot
from ..core.sizes import Size, cell_shape, latent_shape
from ..core.values import Plan
from ..jobs.chunks import Column, Layout, even_bounds
from ..jobs.packing import map_columns
from ..model.fallbacks import NOTES
from ..model.networks import Model
from ..settings import Settings
from .sample import refinement_tables

# The networks' arithmetic for one frame, relative to encoding it.
ENCODE_COST, DENOISE_COST, DECODE_COST, SKETCH_COST = 1.0, 1.0, 1.9, 0.02
# A chunk is the most work that a kill can lose. On a GPU it is three full batches.
GPU_CHUNK_PIXELS, CPU_CHUNK_PIXELS = 8_000_000, 300_000
MOST_IN_A_CHUNK = 32
FRAMES_A_CHECK = 60
FRAMES_A_MERGE = 48


class AlignmentLayouts(NamedTuple):
    check: Layout
    decoded: Layout
    fit: Layout
    merged: Layout


def job_layouts(plan: Plan, model: Model | None = None) -> list[Layout]:
    """Return every layout of a plan, in the order of the work."""
    colour = colour_layout(plan.clip, plan.size, plan.settings, model)
    snippets = snippets_layout(plan, colour, model)
    aligning = alignment_layouts(plan, MapIndex(plan.tables, len(plan.clip)), snippets.key, model)
    layouts = [colour, snippets, *aligning]
    if plan.settings.refine_steps:
        key = aligning.merged.key
        layouts += refinement_layouts(plan.shots, plan.size, plan.settings, key, colour, model)
    return layouts


def is_lossless(settings: Settings) -> bool:
    """Results are stored as finely as half precision computes them, unless fp32 was asked for."""
    return settings.precision == "fp32"


def keeps_every_map(settings: Settings) -> bool:
    """The paper's merge needs every map in full. Otherwise each frame's mean is enough."""
    return (settings.decode, settings.merge) == ("exact", "mean")


def colour_layout(clip: Clip, size: Size, settings: Settings, model: Model | None) -> Layout:
    latents = _latents(size, settings, even_bounds(len(clip), chunk_length(size, model)))
    key = fingerprint(model and (model.fingerprint, clip.fingerprint), latents, settings.resize)
    cost = len(clip) * ENCODE_COST
    return Layout("colour", "Encoding frames", key, _by_model(latents=latents), cost)


def snippets_layout(plan: Plan, colour: Layout, model: Model | None) -> Layout:
    settings = plan.settings
    tables = content_fingerprint(table.numpy().tobytes() for table in plan.tables)
    key = fingerprint(colour.key, tables, settings.seed, settings.steps)
    latents = _snippet_latents(plan.tables, plan.size, settings, model)
    cost = plan.map_count * DENOISE_COST * settings.steps
    return Layout("snippets", "Predicting snippets", key, _by_model(latents=latents), cost)


def snippet_chunks(tables: Sequence[Tensor], size: Size, model: Model | None) -> list[Tensor]:
    """Split the [S, L] tables of a clip's shots into one table for each chunk."""
    length = chunk_length(size, model)
    return [chunk for table in tables if len(table) for chunk in table.split(length)]


def alignment_layouts(
    plan: Plan, index: MapIndex, snippets_key: str, model: Model | None
) -> AlignmentLayouts:
    settings, count, cells = plan.settings, len(plan.clip), cell_shape(plan.size)
    key = fingerprint(snippets_key, model and model.fingerprint)
    checks = math.ceil(count / FRAMES_A_CHECK) if settings.decode in ("auto", "once") else 0
    blocks = [count * block // max(checks, 1) for block in range(checks + 1)]
    cost = checks * (plan.map_count / count + 1) * DECODE_COST
    columns = {"exact": Column((), torch.uint8, blocks)}
    check = Layout("check", "Checking the decoder", key, columns, cost)

    key = fingerprint(key, settings.decode, keeps_every_map(settings))
    frames = even_bounds(count, chunk_length(plan.size, model))
    maps = [index.starts[frame] for frame in frames]
    kept = maps if keeps_every_map(settings) else frames
    columns = map_columns(plan.size, kept, is_lossless(settings))
    columns["cells"] = Column(cells, _dtype(settings), maps)
    decodes = {"exact": plan.map_count, "sketch": 0}.get(settings.decode, count)
    cost = decodes * DECODE_COST + plan.map_count * SKETCH_COST
    decoded = Layout("decoded", "Decoding", key, _by_model(**columns), cost)

    key = fingerprint(key, settings.solver, plan.shots)
    snippets = [0, *accumulate(len(table) for table in plan.tables)]
    fit = Layout("fit", "Aligning snippets", key, {"fit": Column((2,), torch.float32, snippets)})

    key = fingerprint(key, settings.merge, settings.trim_ringing)
    frames = even_bounds(count, FRAMES_A_MERGE)
    columns = {
        "gain": Column((), torch.float32, frames),
        "offset": Column(cells, torch.float32, frames),
        "disagreement": Column(cells, torch.float16, frames),
        "range": Column((2,), torch.float32, frames),
        "extents": Column((2,), torch.float32, frames),
    }
    return AlignmentLayouts(check, decoded, fit, Layout("merged", "Merging", key, columns))


def refinement_layouts(
    shots: Sequence[Shot],
    size: Size,
    settings: Settings,
    depth_key: str,
    colour: Layout,
    model: Model | None,
) -> list[Layout]:
    """Return the layouts of the noised depth, of each step's snippets, and of the result."""
    count, steps = shots[-1].end, settings.refine_steps
    schedule = steps, settings.refine_dilation, settings.refine_snippets, settings.fit_shots
    key = fingerprint(depth_key, colour.key, settings.seed, settings.snippet_length, schedule)
    frames = even_bounds(count, chunk_length(size, model))
    columns = _by_model(latents=_latents(size, settings, frames))
    step_layout = partial(Layout, "step", transient=True)
    layouts = [step_layout("Refining: encoding", key, columns, count * ENCODE_COST)]
    for step in range(steps):
        latents = _snippet_latents(refinement_tables(shots, settings, step), size, settings, model)
        title, cost = f"Refining: step {step + 1} of {steps}", latents.bounds[-1] * DENOISE_COST
        layouts.append(step_layout(title, fingerprint(key, step), _by_model(latents=latents), cost))
    extents = Column((2,), torch.float32, frames)
    columns = _by_model(**map_columns(size, frames, is_lossless(settings)), extents=extents)
    key = fingerprint(key, settings.refine_detail_only)
    return [*layouts, Layout("refined", "Refining: decoding", key, columns, count * DECODE_COST)]


def _by_model(**columns: Column) -> dict[str, Column]:
    """Add the column in which `fill_by_model` marks each chunk."""
    chunks = range(len(next(iter(columns.values())).bounds))
    return columns | {"fallbacks": Column((len(NOTES),), torch.uint8, chunks)}


def _snippet_latents(
    tables: Sequence[Tensor], size: Size, settings: Settings, model: Model | None
) -> Column:
    sizes = (chunk.numel() for chunk in snippet_chunks(tables, size, model))
    return _latents(size, settings, [0, *accumulate(sizes)])


def _latents(size: Size, settings: Settings, bounds: Sequence[int]) -> Column:
    return Column(latent_shape(size), _dtype(settings), bounds)


def _dtype(settings: Settings) -> torch.dtype:
    return torch.float32 if is_lossless(settings) else torch.float16


def chunk_length(size: Size, model: Model | None) -> int:
    """Return how many frames or snippets make a chunk."""
    pixels = CPU_CHUNK_PIXELS if model and model.device.type == "cpu" else GPU_CHUNK_PIXELS
    return max(1, min(MOST_IN_A_CHUNK, pixels // math.prod(size)))
