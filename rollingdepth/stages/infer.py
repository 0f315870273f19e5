"""Predicting every snippet of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from ..core.clip import Clip
from ..core.rows import Rows
from ..core.runtime import Runtime, Task
from ..core.sizes import Size, latent_shape
from ..core.values import Origin, Plan, Snippets
from ..jobs.chunks import Chunk
from ..jobs.folder import JobFolder, Maker
from ..model.networks import Model
from ..settings import Settings
from .layouts import colour_layout, snippet_chunks, snippets_layout
from .network_step import fill_by_model

BRIGHTNESS = (0.30, 0.32, -0.07, -0.40)
"""In Stable Diffusion's latent space, brightness is roughly this mix of the channels."""


def infer(
    model: Model, plan: Plan, job: JobFolder, runtime: Runtime, colour: Rows | None = None
) -> Snippets:
    """Denoise a depth latent for each frame of each snippet.

    `colour` is the result of `encode_clip`, if that has already been run.
    """
    settings = plan.settings
    encoded = colour_layout(plan.clip, plan.size, settings, model)
    predicted = snippets_layout(plan, encoded, model)
    runtime = job.expect([encoded, predicted], runtime)

    if colour is None:
        colour = encode_clip(model, plan.clip, plan.size, settings, job, runtime)
    noise = shared_noise(plan.size, settings.seed)

    def pure_noise(frames: Tensor) -> Tensor:
        return noise.expand(len(frames), -1, -1, -1)

    make = denoiser(model, plan.tables, colour, pure_noise, plan.size, settings.steps)
    latents = fill_by_model(model, predicted, make, job, runtime).rows("latents")
    origin = Origin(settings, model.name, model.precision_used, model.notes)
    return Snippets(plan, latents, predicted.key, origin)


def encode_clip(
    model: Model, clip: Clip, size: Size, settings: Settings, job: JobFolder, runtime: Runtime
) -> Rows:
    """Return the [N, 4, h, w] latents of a clip's frames at the working size."""
    layout = colour_layout(clip, size, settings, model)
    shrink_early = settings.resize == "decoder" and size[0] < clip.width

    def encode(chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
        frames = [frame for chunk in chunks for frame in layout.rows_in(chunk)]
        pictures = clip.read(size if shrink_early else None, frames)
        for chunk in chunks:
            batches = model.encode(islice(pictures, len(layout.rows_in(chunk))), size)
            yield {"latents": torch.cat(list(task.count(batches)))}

    return fill_by_model(model, layout, encode, job, runtime).rows("latents")


def denoiser(
    model: Model,
    tables: Sequence[Tensor],
    colour: Rows,
    depth_of: Callable[[Tensor], Tensor],
    size: Size,
    steps: int,
    take: slice = slice(None),
) -> Maker:
    """Return what makes the chunks of denoised snippets.

    `depth_of` gives the latents that some frames start from. `take` selects among the timesteps of
    a schedule of `steps`.
    """
    chunk_tables = snippet_chunks(tables, size, model)

    def denoise(chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
        for chunk in chunks:
            table = chunk_tables[chunk]
            frames, length = table.flatten(), table.shape[1]
            snippets = torch.cat([colour[frames], depth_of(frames)], dim=1).split(length)
            results = []
            for batch in model.denoise(snippets, size, length, steps, take):
                results.append(batch)
                preview = torch.einsum("c,chw->hw", torch.tensor(BRIGHTNESS), batch[-1, 0])
                task.advance(len(batch) * length, preview)
            yield {"latents": torch.cat(results)}

    return denoise


def shared_noise(size: Size, seed: int) -> Tensor:
    """Return the one [4, h, w] noise map that all frames start from, the same on every device."""
    return torch.randn(latent_shape(size), generator=torch.Generator().manual_seed(seed))
