"""The stages in their order."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from .core.runtime import Runtime
from .core.values import Depth, Plan
from .jobs.folder import JobFolder
from .media import Source, open_clip
from .model.checkpoint import PUBLISHED
from .model.loading import load_model
from .model.networks import Model
from .settings import DEFAULT_PRESET, from_preset
from .stages.co_align import co_align
from .stages.infer import encode_clip, infer
from .stages.layouts import job_layouts
from .stages.refine import refine
from .stages.sample import finish_plan, outline_plan
from .stages.survey import Surveyor


def estimate(
    source: Source,
    model: Model | str | Path = PUBLISHED,
    preset: str = DEFAULT_PRESET,
    *,
    fps: float | None = None,
    device: str = "auto",
    runtime: Runtime | None = None,
    job_folder: str | Path | None = None,
    **options: Any,
) -> Depth:
    """Return the depth of anything that `open_clip` takes: a video, images or an array of frames.

    `options` are fields of `Settings`, and override the preset. A `model` given by name is loaded
    on `device` for this call alone.

    The result is read from temporary files, which are deleted when it is dropped. With a
    `job_folder` they are kept there instead, and a call that was interrupted goes on from them.
    """
    runtime, settings = runtime or Runtime(), from_preset(preset, **options)
    job = JobFolder(Path(job_folder)) if job_folder else JobFolder.temporary(runtime.scratch)
    outline = outline_plan(open_clip(source, fps, runtime), settings)
    job.create()
    if not isinstance(model, Model):
        model = load_model(model, device, settings.precision, runtime)
    return run_stages(model, outline, runtime, job).depth


class Result(NamedTuple):
    """The depth, and the finished plan that it was made by."""

    plan: Plan
    depth: Depth


def run_stages(
    model: Model, outline: Plan, runtime: Runtime, job: JobFolder | None = None
) -> Result:
    """Run every stage on the clip of an `outline_plan`, with its settings."""
    model, settings = model.fresh(), outline.settings
    job = job or JobFolder.temporary(runtime.scratch)
    surveyor, colour = Surveyor(outline.clip), None
    if not job.is_complete(surveyor.layout, runtime):
        # Encoding does not depend on the shots, so one reading of the clip serves both.
        timed = job.expect(job_layouts(outline, model), runtime)
        colour = encode_clip(model, surveyor.watched_clip(), outline.size, settings, job, timed)
    plan = finish_plan(outline, surveyor, job, runtime)

    runtime = job.expect(job_layouts(plan, model), runtime)
    depth = co_align(model, infer(model, plan, job, runtime, colour), job, runtime)
    return Result(plan, refine(model, depth, job, runtime, refine_steps=settings.refine_steps))
