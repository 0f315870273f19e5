"""Write checkpoints in the published layout: a new small one, or one with a trained UNet."""

import json
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel

from ..jobs.staging import staged
from ..model.checkpoint import INDEX, Checkpoint
from .config import NewModel

CONTEXT_WIDTH = 16
HEAD_WIDTH = 32
TOKENS = {"bos_token": "<|startoftext|>", "eos_token": "<|endoftext|>"}
SMALL_TEXT = {
    "vocab_size": len(TOKENS),
    "hidden_size": CONTEXT_WIDTH,
    "intermediate_size": CONTEXT_WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
"""The smallest text encoder that turns the empty prompt into two constant vectors."""


def one_step_scheduler() -> DDIMScheduler:
    """RollingDepth's schedule, whatever the starting checkpoint had.

    Inference takes one step from pure noise, which the first Marigold's schedule never reaches.
    """
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        rescale_betas_zero_snr=True,
    )


def write_new(design: NewModel, seed: int, folder: Path) -> None:
    """Write a checkpoint with random weights, which names its VAE instead of holding it."""
    write_random(partial(_new_unet, design), SMALL_TEXT, design.vae, seed, folder)


def write_random(
    make_unet: Callable[[], UNet2DConditionModel],
    text_sizes: Mapping[str, int],
    vae: str | None,
    seed: int,
    folder: Path,
    unet_dtype: torch.dtype = torch.float32,
) -> None:
    """Write random networks. `vae` is a hub name; without one, the caller adds a `vae` folder."""
    with staged(folder) as draft, torch.random.fork_rng(devices=[]):
        # Layers take no generator, so the global one is seeded, and the fork then restores it.
        torch.default_generator.manual_seed(seed)
        _write_unet(make_unet(), unet_dtype, draft)
        _write_text_parts(text_sizes, draft)
        index = {"_class_name": "RollingDepthPipeline"} | ({"_vae": vae} if vae else {})
        (draft / INDEX).write_text(json.dumps(index, indent=2) + "\n")


def write_trained(
    unet: UNet2DConditionModel, start: Checkpoint, dtype: torch.dtype, folder: Path
) -> None:
    with staged(folder) as draft:
        _write_unet(unet, dtype, draft)
        shutil.copyfile(start.folder / INDEX, draft / INDEX)
        pickles = shutil.ignore_patterns("*.bin")
        for part in ("vae", "text_encoder", "tokenizer"):
            if (start.folder / part).is_dir():
                shutil.copytree(start.folder / part, draft / part, ignore=pickles)


def _write_unet(unet: UNet2DConditionModel, dtype: torch.dtype, folder: Path) -> None:
    one_step_scheduler().save_config(folder / "scheduler")
    unet.save_config(folder / "unet")
    variant = ".fp16" if dtype == torch.float16 else ""
    weights = {name: value.to(dtype).contiguous() for name, value in unet.state_dict().items()}
    path = folder / "unet" / f"diffusion_pytorch_model{variant}.safetensors"
    save_file(weights, path, {"format": "pt"})


def _new_unet(design: NewModel) -> UNet2DConditionModel:
    """Stable Diffusion's shape in small, without attention at full size, where it costs most."""
    lower_levels = len(design.channels) - 1
    return UNet2DConditionModel(
        in_channels=8,
        out_channels=4,
        block_out_channels=design.channels,
        layers_per_block=design.layers,
        down_block_types=["DownBlock2D", *["CrossAttnDownBlock2D"] * lower_levels],
        up_block_types=[*["CrossAttnUpBlock2D"] * lower_levels, "UpBlock2D"],
        attention_head_dim=[max(1, width // HEAD_WIDTH) for width in design.channels],
        cross_attention_dim=CONTEXT_WIDTH,
        time_embedding_dim=32,
        norm_num_groups=8,
        use_linear_projection=True,
    )


def _write_text_parts(sizes: Mapping[str, int], folder: Path) -> None:
    config = CLIPTextConfig(bos_token_id=0, eos_token_id=1, pad_token_id=1, **sizes)
    CLIPTextModel(config).save_pretrained(folder / "text_encoder")
    files = {
        "vocab.json": json.dumps({token: index for index, token in enumerate(TOKENS.values())}),
        "merges.txt": "#version: 0.2",
        "tokenizer_config.json": json.dumps({"tokenizer_class": "CLIPTokenizer", **TOKENS}),
        "special_tokens_map.json": json.dumps(TOKENS),
    }
    (folder / "tokenizer").mkdir()
    for name, text in files.items():
        (folder / "tokenizer" / name).write_text(text + "\n")
