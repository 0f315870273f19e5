"""The loaded model, and what stages ask of it: encode, denoise, decode and sketch."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.sizes import CELL, Size
from ..errors import UserError
from .attention import run_unet
from .batching import Limits, run_batched
from .devices import PRECISIONS, release_cache
from .fallbacks import NOTES, TILES, Fallbacks
from .sketch import SketchDecoder
from .widening import InFloat32

if TYPE_CHECKING:
    from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

logger = logging.getLogger(__name__)

TILE_SIZES = (0, 512, 256)
"""The VAE's tiles in pixels, in the order tried as memory runs out. 0 is the whole frame."""


class MemoryCost(NamedTuple):
    """What a full-size network needs for each pixel of a batch, and the largest useful batch."""

    network: str
    values_per_pixel: int
    gpu_pixels: int
    cpu_pixels: int


ENCODER = MemoryCost("VAE encoder", 1000, gpu_pixels=2_700_000, cpu_pixels=30_000)
DECODER = MemoryCost("VAE decoder", 1800, gpu_pixels=2_700_000, cpu_pixels=30_000)
SKETCH = MemoryCost("sketch decoder", 40, gpu_pixels=8_000_000, cpu_pixels=600_000)
UNET = MemoryCost("UNet", 200, gpu_pixels=8_000_000, cpu_pixels=600_000)


@dataclass(frozen=True)
class Model:
    """Networks that take and give streams of CPU tensors. Results are float32 batches."""

    name: str
    fingerprint: str
    """Covers every weight and configuration, and the precisions."""
    unet: UNet2DConditionModel
    vae: AutoencoderKL
    sketcher: SketchDecoder
    scheduler: DDIMScheduler
    context: Tensor
    """The empty prompt's embedding, [1, 2, C], on the CPU."""
    device: torch.device
    dtype: torch.dtype
    vae_dtype: torch.dtype
    place: Callable[[nn.Module, int], object]
    """Makes a network ready to run on `device`, leaving the given bytes free if it can."""
    free_memory: Callable[[], int]
    """Tells how many bytes of the device the networks may still use."""
    remarks: tuple[str, ...]
    """What the user should know about how it was loaded."""
    fallbacks: Fallbacks

    @property
    def precision(self) -> str:
        return PRECISIONS[self.dtype]

    @property
    def precision_used(self) -> str:
        """The precisions that work has really had so far, such as `fp16` or `fp16+fp32`."""
        used = {self.dtype, self.vae_dtype}
        if any(name != TILES for name in self.fallbacks.taken):
            used.add(torch.float32)
        return "+".join(name for dtype, name in PRECISIONS.items() if dtype in used)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user on whatever has changed the result so far."""
        return (*self.remarks, *(NOTES[name] for name in self.fallbacks.taken))

    def fresh(self) -> Self:
        """Return the same networks for a new job, with no fallback remembered."""
        return replace(self, fallbacks=Fallbacks())

    def encode(self, pictures: Iterable[Tensor], size: Size) -> Iterator[Tensor]:
        """Yield [B, 4, h, w] latents of pictures, resized to `size` (width, height).

        A picture is uint8 colour [H, W, 3], or depth [H, W] in -1 to 1.
        """

        def encode(batch: Tensor, tile: int, dtype: torch.dtype) -> Tensor:
            batch = batch.movedim(-1, 1) / 127.5 - 1 if batch.ndim == 4 else batch[:, None]
            if batch.shape[2:] != size[::-1]:
                batch = F.interpolate(batch, size[::-1], mode="bilinear", antialias=True)
            batch = batch.expand(-1, 3, -1, -1).to(dtype)
            # Pictures come with channels last. On a GPU the VAE's weights are to decide the layout.
            posterior = self._vae(tile).encode(batch if batch.is_cpu else batch.contiguous())
            latents: Tensor = posterior.latent_dist.mean.float() * self.vae.config.scaling_factor
            return latents

        pictures = iter(pictures)
        first = list(islice(pictures, 1))
        # Frames are resized on the device, so a large source takes room there too.
        pixels = max([size[0] * size[1], *(picture.numel() // 100 for picture in first)])
        return self._run(self.vae, encode, chain(first, pictures), ENCODER, pixels, _tiles(size))

    def decode(self, latents: Iterable[Tensor], size: Size) -> Iterator[Tensor]:
        """Yield [B, H, W] depth, in about -1 to 1, of [4, h, w] latents of a picture of `size`."""

        def decode(batch: Tensor, tile: int, dtype: torch.dtype) -> Tensor:
            batch = (batch / self.vae.config.scaling_factor).to(dtype)
            pictures: Tensor = self._vae(tile).decode(batch).sample
            return pictures.float().mean(1)

        return self._run(self.vae, decode, latents, DECODER, size[0] * size[1], _tiles(size))

    def sketch_maps(self, latents: Iterable[Tensor], size: Size) -> Iterator[Tensor]:
        """Yield [B, H, W] depth as `decode` does, but from the much smaller sketch decoder."""

        def sketch(batch: Tensor, *_: object) -> Tensor:
            maps: Tensor = self.sketcher(batch)
            return maps

        return self._run(self.sketcher, sketch, latents, SKETCH, size[0] * size[1])

    def denoise(
        self,
        snippets: Iterable[Tensor],
        size: Size,
        length: int,
        steps: int,
        take: slice = slice(None),
    ) -> Iterator[Tensor]:
        """Run DDIM steps on snippets, and yield their depth latents, [B, L, 4, h, w].

        A snippet is [L, 8, h, w], colour then depth, of `length` pictures of `size`.
        `take` selects among the timesteps of a schedule of `steps`.
        """
        scheduler = self.schedule(steps)
        timesteps = scheduler.timesteps[take].tolist()
        context = self.context.to(self.device)

        def denoise(batch: Tensor, _: int, dtype: torch.dtype) -> Tensor:
            colour, depth = batch.chunk(2, dim=2)
            for timestep in timesteps:
                output = run_unet(self.unet, colour, depth, timestep, context.to(dtype)).float()
                depth = scheduler.step(output, timestep, depth).prev_sample
            return depth

        return self._run(self.unet, denoise, snippets, UNET, length * size[0] * size[1])

    def schedule(self, steps: int) -> DDIMScheduler:
        """Return a scheduler of one's own, set to `steps` timesteps."""
        scheduler = copy.copy(self.scheduler)
        scheduler.set_timesteps(steps)
        return scheduler

    def _vae(self, tile: int) -> AutoencoderKL:
        """Return the VAE, or a view of it that shares its weights and works in tiles."""
        if not tile:
            return self.vae
        tiled = copy.copy(self.vae)
        tiled.tile_sample_min_size, tiled.tile_latent_min_size = tile, tile // CELL
        tiled.enable_tiling()
        return tiled

    def _run(
        self,
        network: nn.Module,
        forward: Callable[[Tensor, int, torch.dtype], Tensor],
        items: Iterable[Tensor],
        cost: MemoryCost,
        pixels: int,
        tiles: tuple[int, ...] = (0,),
    ) -> Iterator[Tensor]:
        """Run `forward(batch, tile, dtype)` on items of `pixels` each, falling back as needed."""
        dtype, widened = self._dtype_of(cost), cost.network in self.fallbacks.overflowed
        needed = cost.values_per_pixel * pixels * dtype.itemsize
        self.place(network, needed)
        if (key := (cost.network, pixels)) not in self.fallbacks.limits:
            release_cache(self.device)
        limits = self.fallbacks.limits.setdefault(key, Limits(tiles))
        # Windows spills a full card into RAM and crawls instead of failing, so tile in good time.
        if len(tiles) > 1 and limits.tiles == tiles and self.free_memory() < 0.6 * needed:
            logger.warning(NOTES[TILES])
            limits.tiles = tiles[1:]

        def operation(batch: Tensor, tile: int) -> Tensor:
            with InFloat32() if widened else nullcontext():
                return forward(batch, tile, dtype)

        def redo_in_float32(unfinished: Iterable[Tensor]) -> Iterator[Tensor]:
            self._note_overflow(cost, dtype)
            return self._run(network, forward, unfinished, cost, pixels, tiles)

        size = self._batch_size(cost, pixels)
        return run_batched(operation, items, size, limits, self.device, redo_in_float32)

    def _batch_size(self, cost: MemoryCost, pixels: int) -> int:
        useful = cost.cpu_pixels if self.device.type == "cpu" else cost.gpu_pixels
        per_pixel = cost.values_per_pixel * self._dtype_of(cost).itemsize
        fitting = int(0.8 * self.free_memory()) // per_pixel
        return max(1, min(useful, fitting) // pixels)

    def _dtype_of(self, cost: MemoryCost) -> torch.dtype:
        if cost == SKETCH or cost.network in self.fallbacks.overflowed:
            return torch.float32
        return self.dtype if cost == UNET else self.vae_dtype

    def _note_overflow(self, cost: MemoryCost, dtype: torch.dtype) -> None:
        if dtype == torch.float32:
            raise UserError(
                f"The {cost.network} gave values that are not numbers, even in fp32: download "
                f"{self.name} again, and if that does not help, update torch and the GPU's driver."
            )
        if cost.network not in self.fallbacks.overflowed:
            self.fallbacks.overflowed.add(cost.network)
            logger.warning(NOTES[cost.network])


def _tiles(size: Size) -> tuple[int, ...]:
    return tuple(tile for tile in TILE_SIZES if tile < max(size))
