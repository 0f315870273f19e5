"""A clip and a full-size checkpoint for timing, where the user has neither."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import torch

from ..core.sizes import Size
from ..media import open_clip
from ..media.encode import H264, encode_video
from ..scenes import render_scene

PUBLISHED_UNET = {
    "in_channels": 8,
    "attention_head_dim": (5, 10, 20, 20),
    "cross_attention_dim": 1024,
    "use_linear_projection": True,
}
PUBLISHED_VAE = {
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "block_out_channels": (128, 256, 512, 512),
    "layers_per_block": 2,
    "sample_size": 768,
}
PUBLISHED_TEXT = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 23,
    "num_attention_heads": 16,
}


def write_scene(path: Path, frames: int, size: Size, seed: int = 0) -> Path:
    clip = open_clip(render_scene(seed, frames, size[1], size[0]).colour.movedim(1, -1))
    encode_video((picture.numpy() for picture in clip.read()), clip, path, H264, {})
    return path


def write_full_size(folder: Path) -> Path:
    """Write random weights of the published model's sizes, 3.4 GB. Nothing is downloaded.

    The UNet's are in half precision, as are those that a GPU user loads.
    """
    from diffusers import AutoencoderKL, UNet2DConditionModel

    from ..training.checkpoints import write_random

    unet = partial(UNet2DConditionModel, **PUBLISHED_UNET)
    write_random(unet, PUBLISHED_TEXT, None, 0, folder, torch.float16)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        AutoencoderKL(**PUBLISHED_VAE).save_pretrained(folder / "vae")
    return folder
