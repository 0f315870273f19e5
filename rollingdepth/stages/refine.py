"""Refinement: noising the co-aligned depth halfway, and denoising it over shrinking dilations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..align.members import MapIndex
from ..core.regions import frame_extents, shot_runs, within_pictures
from ..core.rows import Rows, View
from ..core.runtime import Runtime, Task
from ..core.shot import Shot
from ..core.sizes import Size, resize_maps, working_size
from ..core.values import Depth
from ..errors import UserError
from ..jobs.chunks import Chunk, Layout
from ..jobs.folder import JobFolder, Maker
from ..jobs.packing import pack_maps, stored_maps
from ..model.networks import Model
from ..settings import Settings
from .decode import Decoders
from .infer import denoiser, encode_clip, shared_noise
from .layouts import colour_layout, is_lossless, refinement_layouts
from .network_step import fill_by_model
from .sample import refinement_tables

SHAPES_ACROSS = 16
"""A shape counts as large if it is wider than the picture's longer side over this."""


def refine(model: Model, depth: Depth, job: JobFolder, runtime: Runtime, **options: Any) -> Depth:
    """Return sharper depth in the same range. `options` set `refine_steps` and its relatives."""
    settings = depth.origin.settings.override(**options)
    if not settings.refine_steps:
        return depth
    if depth.unit != "relative":
        raise UserError("Depth in metres cannot be refined: put Refine before Calibrate.")
    size = working_size(depth.clip.size, settings.resolution)
    colour = colour_layout(depth.clip, size, settings, model)
    layouts = refinement_layouts(depth.shots, size, settings, depth.fingerprint, colour, model)
    runtime = job.expect([colour, *layouts], runtime)

    *steps, result = layouts
    refiner = _Refiner(model, depth, size, settings, job, runtime)
    # The steps' stores are gone once the result is whole, and it then needs no maker.
    make = None if job.is_complete(result, runtime) else refiner.decoder(steps, result)
    store = fill_by_model(model, result, make, job, runtime)
    job.discard(steps[-1])

    origin = depth.origin.including(model.precision_used, model.notes)._replace(settings=settings)
    # An adjusted range stays as it was set, since refinement keeps the scale.
    return depth._replace(
        maps=within_pictures(stored_maps(store), depth.shots),
        extents=store.rows("extents")[:],
        fingerprint=result.key,
        origin=origin,
        enlargement=None,
    )


def keep_large_shapes(refined: Tensor, aligned: Tensor) -> Tensor:
    """Return [N, H, W] maps with the detail of `refined`, and the large shapes of `aligned`.

    The model reads the coarse pattern of the added noise as depth, which undoes the alignment.
    """
    contrast, wanted = (x.std((1, 2), correction=0, keepdim=True) for x in (refined, aligned))
    refined = refined * (wanted / contrast.clamp_min(1e-6))
    size = refined.shape[2], refined.shape[1]
    width, height = (max(1, round(SHAPES_ACROSS * side / max(size))) for side in size)
    return refined + resize_maps(resize_maps(aligned - refined, (width, height)), size)


@dataclass(frozen=True)
class _Refiner:
    model: Model
    depth: Depth
    size: Size
    settings: Settings
    job: JobFolder
    runtime: Runtime

    def decoder(self, steps: Sequence[Layout], layout: Layout) -> Maker:
        """Run the denoising steps, and return what decodes their result."""
        latents = self._denoise(steps)

        def decode(chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
            decoders = Decoders(self.model, self.size, task)
            for chunk in chunks:
                maps, extents = [], []
                for shot, frames in shot_runs(self.depth.shots, layout.rows_in(chunk)):
                    run = torch.zeros(len(frames), *self.size[::-1])
                    if not shot.blank:
                        run = self._decode_run(decoders, latents, shot, frames)
                    maps.append(run)
                    extents.append(frame_extents(run, shot))
                    task.advance(len(frames))
                packed = pack_maps(torch.cat(maps), is_lossless(self.settings))
                yield {**packed, "extents": torch.cat(extents)}

        return decode

    def _decode_run(self, decoders: Decoders, latents: Rows, shot: Shot, frames: range) -> Tensor:
        refined = (decoders.real(latents[frames.start : frames.stop]) + 1) / 2
        if self.settings.refine_detail_only:
            aligned = torch.cat([resize_maps(self.depth.maps[n][None], self.size) for n in frames])
            picture = (slice(None), *shot.picture.pixels(*self.size[::-1]))
            refined[picture] = keep_large_shapes(refined[picture], aligned[picture])
        return refined

    def _denoise(self, layouts: Sequence[Layout]) -> Rows:
        """Return each frame's latent after the last step. Only two steps are on disk at a time."""
        job, runtime, settings = self.job, self.runtime, self.settings
        colour = encode_clip(self.model, self.depth.clip, self.size, settings, job, runtime)
        whole = [n for n, layout in enumerate(layouts) if job.is_complete(layout, runtime)]
        done = max(whole, default=0)
        make = None if whole else self._noiser(layouts[0])
        store = fill_by_model(self.model, layouts[done], make, job, runtime)
        latents = self._by_frame(store.rows("latents"), done)
        for step in range(done, settings.refine_steps):
            tables = refinement_tables(self.depth.shots, settings, step)
            timestep = settings.refine_steps + step  # The second half of a schedule twice as long.
            schedule = 2 * settings.refine_steps, slice(timestep, timestep + 1)
            make = denoiser(self.model, tables, colour, latents.__getitem__, self.size, *schedule)
            store = fill_by_model(self.model, layouts[step + 1], make, job, runtime)
            latents = self._by_frame(store.rows("latents"), step + 1)
            job.discard(layouts[step])
        return latents

    def _noiser(self, layout: Layout) -> Maker:
        steps = self.settings.refine_steps
        scheduler = self.model.schedule(2 * steps)
        halfway = scheduler.timesteps[steps : steps + 1]
        noise = shared_noise(self.size, self.settings.seed)

        def encode(chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
            for chunk in chunks:
                frames = layout.rows_in(chunk)
                maps = (2 * self.depth.maps[n] - 1 for n in frames)
                clean = torch.cat(list(task.count(self.model.encode(maps, self.size))))
                yield {"latents": scheduler.add_noise(clean, noise, halfway)}

        return encode

    def _by_frame(self, latents: Rows, steps_done: int) -> Rows:
        """Return the latents after some steps as one for each frame: the mean of its snippets'."""
        if not steps_done:
            return latents
        tables = refinement_tables(self.depth.shots, self.settings, steps_done - 1)
        index = MapIndex(tables, len(self.depth.clip))

        def read(frames: Tensor) -> Tensor:
            each = (index.members(range(frame, frame + 1)) for frame in frames.tolist())
            return torch.cat([members.mean(latents[members.rows]) for members in each])

        return View((len(self.depth.clip), *latents.shape[1:]), read)
