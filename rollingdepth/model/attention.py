"""The multi-frame UNet: stock diffusers, with self-attention across a snippet's frames.

The attention kernel can be exchanged, in the VAE too, so that ComfyUI can supply its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn
from torch.backends import cuda

if TYPE_CHECKING:
    from diffusers import UNet2DConditionModel
    from diffusers.models.attention_processor import Attention

Kernel = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes queries, keys and values of [B, heads, tokens, C] to a result shaped like the queries."""

QUERY_BLOCK = 256
"""The scores of this many queries take about as much memory as the UNet's other activations."""


def attend(query: Tensor, key: Tensor, value: Tensor, sdpa: Kernel | None = None) -> Tensor:
    """Run torch's attention, or a wrapper of it, in memory that is linear in the tokens."""
    sdpa = sdpa or F.scaled_dot_product_attention
    if _has_fused_kernel(query, key, value):
        return sdpa(query, key, value)
    return attend_in_blocks(sdpa, query, key, value)


def attend_in_blocks(kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Run a kernel that holds all of its scores at once on a few queries at a time."""
    return torch.cat([kernel(block, key, value) for block in query.split(QUERY_BLOCK, 2)], 2)


def _has_fused_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    if query.is_cuda:  # AMD cards count as CUDA too.
        if torch.compiler.is_compiling() and not torch.version.hip:
            return True  # Asking would split the graph, and NVIDIA cards that compile have one.
        call = cuda.SDPAParams(query, key, value, None, 0.0, False, False)
        return cuda.can_use_flash_attention(call) or cuda.can_use_efficient_attention(call)
    # For other GPUs torch has no way to ask. The CPU obeys CUDA's switch, which cannot be compiled.
    return query.is_cpu and (torch.compiler.is_compiling() or cuda.flash_sdp_enabled())


class SnippetAttention:
    """The UNet's attention processor, which joins the tokens of each `length` batch entries."""

    def __init__(self, kernel: Kernel = attend) -> None:
        self.kernel = kernel

    def __call__(
        self,
        attn: Attention,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
        length: int = 1,
    ) -> Tensor:
        # Cross-attention treats each token alone, so joining changes nothing there, and one
        # context for each snippet is enough.
        tokens = rearrange(hidden_states, "(s l) n c -> s (l n) c", l=length)
        context = tokens if encoder_hidden_states is None else encoder_hidden_states[::length]
        mixed = _multi_head(attn, self.kernel, tokens, context)
        return rearrange(mixed, "s (l n) c -> (s l) n c", l=length)


class PictureAttention:
    """The VAE's attention processor: a residual self-attention over each picture's pixels."""

    def __init__(self, kernel: Kernel = attend) -> None:
        self.kernel = kernel

    def __call__(
        self, attn: Attention, hidden_states: Tensor, temb: None = None, **_: object
    ) -> Tensor:
        tokens = rearrange(attn.group_norm(hidden_states), "b c h w -> b (h w) c")
        mixed = _multi_head(attn, self.kernel, tokens, tokens)
        return hidden_states + rearrange(mixed, "b (h w) c -> b c h w", h=hidden_states.shape[2])


def _multi_head(attn: Attention, kernel: Kernel, tokens: Tensor, context: Tensor) -> Tensor:
    query, key, value = (
        rearrange(x, "b n (heads c) -> b heads n c", heads=attn.heads)
        for x in (attn.to_q(tokens), attn.to_k(context), attn.to_v(context))
    )
    mixed = rearrange(kernel(query, key, value), "b heads n c -> b n (heads c)")
    projected: Tensor = attn.to_out[0](mixed)
    return projected


def join_frames(unet: UNet2DConditionModel, kernel: Kernel = attend) -> None:
    """Turn a Marigold UNet into a multi-frame one. Its weights stay as they are."""
    unet.set_attn_processor(SnippetAttention(kernel))


def use_contiguous_tokens(unet: UNet2DConditionModel) -> None:
    """Lay each transformer's tokens out in rows before their first projection.

    They arrive as a transposed picture. Given that and frozen weights, torch multiplies frame by
    frame, and on a CPU in half precision it first copies the weights for each frame.
    """
    for name, layer in unet.named_modules():
        if name.endswith(".proj_in") and isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())


def run_unet(
    unet: UNet2DConditionModel,
    colour: Tensor,
    depth: Tensor,
    timestep: int | Tensor,
    context: Tensor,
) -> Tensor:
    """Return the UNet's output for [S, L, 4, h, w] latents, in that shape and the context's dtype.

    `timestep` is one for all, or [S]. `context` is the empty prompt's embedding, [1, 2, C].
    """
    count, length = depth.shape[:2]
    if isinstance(timestep, int):
        timestep = torch.full((), timestep, device=depth.device)
    output: Tensor = unet(
        torch.cat([colour, depth], dim=2).flatten(0, 1).to(context.dtype),
        timestep.expand(count).repeat_interleave(length),
        context.expand(count * length, -1, -1),
        cross_attention_kwargs={"length": length},
    ).sample
    return output.reshape(depth.shape)
