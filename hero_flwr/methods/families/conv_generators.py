"""The convolutional image generator that TARGET, CAN, LANDER and MFCL train against a frozen model.

It turns a latent vector into an image of any shape, by doubling the sides of a small grid.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ConvGenerator(nn.Module):
    """A linear map to a small grid, blocks that each double its sides, and a convolution to the image's channels.

    The last block has `width` channels and the others twice as many. There are at least two blocks, and
    as many as keep the grid within `grid` cells a side.
    """

    def __init__(
        self, latent: int, shape: Sequence[int], width: int, ending: nn.Module, grid: int, eps: float, bias: bool
    ) -> None:
        super().__init__()
        channels, *sides = shape
        blocks = max(2, math.ceil(math.log2(max(sides) / grid)))
        sizes = [(math.ceil(sides[0] / 2**n), math.ceil(sides[1] / 2**n)) for n in range(blocks, -1, -1)]
        self.latent, self.start = latent, (2 * width, *sizes[0])
        self.linear = nn.Linear(latent, math.prod(self.start))
        layers: list[nn.Module] = [nn.BatchNorm2d(2 * width)]
        for size, outputs in zip(sizes[1:], [2 * width] * (blocks - 1) + [width], strict=True):
            layers += [nn.Upsample(size), nn.Conv2d(2 * width, outputs, 3, padding=1, bias=bias)]
            layers += [nn.BatchNorm2d(outputs, eps), nn.LeakyReLU(0.2, inplace=True)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, channels, 3, padding=1))
        self.ending = ending

    def forward(self, latents: Tensor) -> Tensor:
        grid = self.linear(latents).view(-1, *self.start).contiguous(memory_format=torch.channels_last)
        return self.ending(self.layers(grid).clone(memory_format=torch.contiguous_format))

    def sample(self, count: int) -> Tensor:
        """Images from fresh standard normal noise."""
        return self(torch.randn(count, self.latent, device=self.linear.weight.device))


def pixel_generator(latent: int, shape: Sequence[int], width: int) -> ConvGenerator:
    """TARGET's and LANDER's generator. Its images lie in [0, 1]."""
    return ConvGenerator(latent, shape, width, nn.Sigmoid(), grid=16, eps=1e-5, bias=False)
