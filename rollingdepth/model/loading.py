"""From the name of a checkpoint to a `Model`."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from ..core.fingerprint import file_fingerprint, fingerprint
from ..core.runtime import Runtime
from ..errors import UserError
from .channels_last import prefers_channels_last, use_channels_last
from .checkpoint import PUBLISHED, Checkpoint, find_checkpoint
from .compiling import CompiledWhenSteady
from .devices import PRECISIONS, choose_device, choose_dtype, free_memory
from .fallbacks import Fallbacks
from .folding import fold_context, fold_decoder, fold_last_upsampler
from .libraries import check_model_libraries
from .networks import Model
from .sketch import WEIGHTS, load_sketch_decoder
from .winograd import use_winograd


class ModelChoice(NamedTuple):
    """A checkpoint on disk, and how it is to run. `assemble(*choice)` loads it."""

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype

    @property
    def fingerprint(self) -> str:
        """That of the model, without loading it."""
        return _fingerprint(self.checkpoint, self.dtype, self.dtype)


def choose_model(
    name: str | Path = PUBLISHED,
    device: str | torch.device = "auto",
    precision: str = "auto",
    runtime: Runtime | None = None,
) -> ModelChoice:
    """Settle the device and the precision, and find or download the files that suit them."""
    device = choose_device(device)
    dtype = choose_dtype(precision, device)
    checkpoint = find_checkpoint(name, half=dtype != torch.float32, runtime=runtime)
    return ModelChoice(checkpoint, device, dtype)


def load_model(
    name: str | Path = PUBLISHED,
    device: str | torch.device = "auto",
    precision: str = "auto",
    runtime: Runtime | None = None,
    compiled: bool = False,
) -> Model:
    """Load a checkpoint folder, a hub name or `demo`. `precision` is auto, fp16, bf16 or fp32."""
    model = assemble(*choose_model(name, device, precision, runtime))
    return compile_networks(model) if compiled else model


def compile_networks(model: Model) -> Model:
    """Have torch compile the large networks for their full batches, which can take minutes."""
    if model.device.type == "cuda" and not find_spec("triton"):
        raise UserError("Compiling for a GPU needs Triton: install it, or turn compile off.")
    for network in (model.unet, model.vae.encoder, model.vae.decoder):
        network.forward = CompiledWhenSteady(network.forward)
    return model


def assemble(
    checkpoint: Checkpoint,
    device: torch.device,
    dtype: torch.dtype,
    tuned: bool = True,
    *,
    cpu_rewrites: bool = True,
    vae_dtype: torch.dtype | None = None,
) -> Model:
    """Read a checkpoint's networks. Each moves to the device when it is first needed.

    Unless `tuned`, the layers stay as diffusers builds them. Without `cpu_rewrites`, a CPU gets
    only the rewrites that a GPU gets too.
    """
    check_model_libraries()
    vae_dtype = vae_dtype or dtype
    context = checkpoint.embed_empty_prompt()  # First, so that its 1.4 GB are free again.
    unet, vae = checkpoint.load_unet(dtype), checkpoint.load_vae(vae_dtype)
    if tuned:
        fold_decoder(vae)
        fold_context(unet, context)
        fold_last_upsampler(unet)
    if tuned and prefers_channels_last(device, vae_dtype):
        use_channels_last(vae)
    if tuned and cpu_rewrites and device.type == "cpu":
        vae.to(memory_format=torch.channels_last)  # The CPU's own group norm keeps this layout.
        for network in (unet, vae):
            if network.dtype == torch.float32:
                use_winograd(network)

    return Model(
        name=checkpoint.folder.resolve().name,
        fingerprint=_fingerprint(checkpoint, dtype, vae_dtype),
        unet=unet,
        vae=vae,
        sketcher=load_sketch_decoder(),
        scheduler=checkpoint.load_scheduler(),
        context=context,
        device=device,
        dtype=dtype,
        vae_dtype=vae_dtype,
        place=lambda network, _: _move(network, device),
        free_memory=lambda: free_memory(device),
        remarks=(),
        fallbacks=Fallbacks(),
    )


def _move(network: nn.Module, device: torch.device) -> None:
    if next(network.parameters()).device == device:  # Walking all layers would take milliseconds.
        return
    try:
        network.to(device)
    except torch.OutOfMemoryError as error:
        network.cpu()
        raise UserError(
            f"The model's weights do not fit on {device}: close other programs that use it, or "
            "choose fp16."
        ) from error


def _fingerprint(checkpoint: Checkpoint, dtype: torch.dtype, vae_dtype: torch.dtype) -> str:
    precisions = PRECISIONS[dtype], PRECISIONS[vae_dtype]
    return fingerprint(checkpoint.fingerprint, file_fingerprint(WEIGHTS), precisions)
