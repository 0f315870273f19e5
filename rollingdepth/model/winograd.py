"""Winograd's minimal filtering for 3×3 convolutions on a CPU.

cuDNN chooses such algorithms by itself, but torch's CPU convolution always does all nine products
for each pixel. F(4×4, 3×3) (Lavin and Gray, 2016) needs 2.25: it evaluates 6×6 tiles and the kernel
as polynomials at six points, multiplies there, and interpolates.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

POINTS = (0, 1, -1, 0.5, -2)
"""With infinity. Of the usual choices, these round least."""
LEAST_CHANNELS = 128
"""In narrower layers the transforms cost more than they save."""
STRIP_TILES, BLOCK_KERNELS = 256, 2**17
"""How many tiles and kernels are transformed at a time, so that they stay in the cache."""


class WinogradConv(nn.Module):
    """A padded 3×3 convolution in float32, equal to rounding.

    Kernels are transformed as they are used: kept that way, they would take 4 times the RAM.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.expand, self.gather, self.scatter = (
            nn.Parameter(torch.kron(x.contiguous(), x.contiguous()).float(), False)
            for x in (_powers(3), _powers(6).inverse().T, _powers(4).T)
        )
        assert conv.bias is not None
        self.weight, self.bias = nn.Parameter(conv.weight.contiguous(), False), conv.bias

    def forward(self, x: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        if 9 * height * width < 36:  # Fewer products than a single tile takes.
            return F.conv2d(x, self.weight, self.bias, padding=1)
        padded = F.pad(x.movedim(1, -1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        rows, columns = tiles.shape[3:5]
        result = x.new_empty(count, rows, 4, columns, 4, len(self.bias))
        places = result.permute(2, 4, 0, 1, 3, 5)
        step = max(1, STRIP_TILES // (count * columns))
        for strip, place in zip(tiles.split(step, 3), places.split(step, 3), strict=True):
            self._multiply((self.gather @ strip.reshape(36, -1)).view(36, -1, channels), place)
        return result.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].movedim(-1, 1)

    def _multiply(self, points: Tensor, result: Tensor) -> None:
        """Fill [4, 4, ..., outputs] pixels from [36, tiles, inputs] points."""
        inputs = points.shape[2]
        step = 16 * max(1, BLOCK_KERNELS // inputs // 16)  # Whole vector registers.
        blocks = self.weight.split(step), self.bias.split(step), result.split(step, -1)
        for weight, bias, place in zip(*blocks, strict=True):
            kernels = (self.expand @ weight.view(-1, 9).T).view(36, -1, inputs)
            pixels = self.scatter @ torch.bmm(points, kernels.mT).flatten(1)
            torch.add(pixels.view(place.shape), bias, out=place)


@torch.no_grad()
def use_winograd(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if (
                isinstance(layer, nn.Conv2d)
                and (layer.kernel_size, layer.stride) == ((3, 3), (1, 1))
                and min(layer.in_channels, layer.out_channels) >= LEAST_CHANNELS
            ):
                setattr(parent, name, WinogradConv(layer))


def _powers(count: int) -> Tensor:
    """Return the [6, count] matrix that evaluates a polynomial at the points."""
    finite = torch.vander(torch.tensor(POINTS, dtype=torch.float64), count, increasing=True)
    return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])
