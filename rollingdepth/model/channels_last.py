"""The VAE with channels last throughout, which is the layout that NVIDIA's tensor cores work in.

CUDA's group norm takes only channels first, so the stock VAE transposes its maps before and after
every convolution. Each bias then costs one more pass over the maps. On large maps these passes
take longer than the arithmetic. The layers here give the same result without them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from einops import rearrange
from torch import Tensor, nn

if TYPE_CHECKING:
    from diffusers import AutoencoderKL


class OffsetGroupNorm(nn.Module):
    """The group norm of `x + offset`, for a constant offset in each channel, in x's own layout."""

    def __init__(self, stock: nn.GroupNorm, offset: Tensor) -> None:
        super().__init__()
        self.groups, self.eps = stock.num_groups, stock.eps
        constants = torch.stack([stock.weight, stock.bias, offset.to(stock.weight)])
        self.constants = nn.Parameter(constants, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        # ComfyUI may have left the constants in RAM.
        constants = self.constants.to(x.device, torch.float32)
        weight, bias, offset = constants.unflatten(1, (self.groups, -1))
        means, variances = (moment.unflatten(1, (self.groups, -1)) for moment in _moments(x))

        # A group's variance is that within its channels, plus that between their means.
        between, group_mean = torch.var_mean(means + offset, 2, correction=0, keepdim=True)
        within = variances.mean(2, keepdim=True)
        scale = weight * (within + between + self.eps).rsqrt()
        shift = bias + scale * (offset - group_mean)
        scale, shift = rearrange([scale, shift], "two b g c -> two b (g c) 1 1").to(x.dtype)
        return torch.addcmul(shift, x, scale)


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the float32 mean and variance of each channel of [B, C, H, W] maps."""
    pixels = x.shape[2] * x.shape[3]
    # Rows are summed first, because a single picture would otherwise occupy few of a GPU's cores.
    means = x.sum(3, dtype=torch.float32).sum(2) / pixels
    squares = torch.linalg.vector_norm(x, dim=3, dtype=torch.float32).square().sum(2) / pixels
    return means, (squares - means.square()).clamp_min(0)


class BiasFreeResnet(nn.Module):
    """A residual block whose input lacks a constant in each channel, and whose output does too.

    It takes over the stock block's layers. `lacking` is what the input lacks.
    """

    def __init__(self, stock: Any, lacking: Tensor) -> None:
        super().__init__()
        self.norm1, self.conv1 = OffsetGroupNorm(stock.norm1, lacking), stock.conv1
        self.norm2, self.conv2 = OffsetGroupNorm(stock.norm2, _take_bias(stock.conv1)), stock.conv2
        self.activation = stock.nonlinearity
        self.shortcut = stock.conv_shortcut or nn.Identity()
        if stock.conv_shortcut:
            mixing = stock.conv_shortcut.weight.float().flatten(1)
            lacking = mixing @ lacking + _take_bias(stock.conv_shortcut)
        self.output_lacks = lacking + _take_bias(stock.conv2)

    def forward(self, x: Tensor, temb: None = None) -> Tensor:
        change = self.conv1(self.activation(self.norm1(x)))
        change = self.norm2(change)  # This frees the maps of the line above.
        result: Tensor = self.conv2(self.activation(change)).add_(self.shortcut(x))
        return result


def prefers_channels_last(device: torch.device, dtype: torch.dtype) -> bool:
    """Tell whether convolutions run on tensor cores. AMD cards count as CUDA, but have none."""
    if device.type != "cuda" or torch.version.hip or dtype == torch.float32:
        return False
    return torch.cuda.get_device_capability(device)[0] >= 7


@torch.no_grad()
def use_channels_last(vae: AutoencoderKL) -> None:
    """Rewrite every level of the encoder and the decoder. The small middle blocks stay stock."""
    encoder, decoder = vae.encoder, vae.decoder
    downsamplers = [block.downsamplers[0].conv for block in encoder.down_blocks[:-1]]
    upsamplers = [block.upsamplers[0].conv for block in decoder.up_blocks[:-1]]
    # The decoder's first level follows its middle block, which ends with a convolution and a sum.
    entrances = [encoder.conv_in, *downsamplers, decoder.mid_block.resnets[-1].conv2, *upsamplers]
    for entrance, level in zip(entrances, [*encoder.down_blocks, *decoder.up_blocks], strict=True):
        _defer_biases(entrance, level.resnets)
    for half in (encoder, decoder):
        norm = half.conv_norm_out
        half.conv_norm_out = OffsetGroupNorm(norm, torch.zeros_like(norm.bias))
    vae.to(memory_format=torch.channels_last)


def _defer_biases(entrance: Any, resnets: nn.ModuleList) -> None:
    """Have a level add all of its biases at once, in its last convolution."""
    lacking = _take_bias(entrance)
    for index, stock in enumerate(resnets):
        resnets[index] = block = BiasFreeResnet(stock, lacking)
        lacking = block.output_lacks
    block.conv2.bias = nn.Parameter(lacking.to(block.conv2.weight), requires_grad=False)


def _take_bias(conv: Any) -> Tensor:
    bias: Tensor = conv.bias.float()
    conv.bias = None
    return bias
