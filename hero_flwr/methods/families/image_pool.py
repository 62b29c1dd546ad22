"""A pool of synthetic images, stored as bytes, and the map from generated pixels to a model's inputs.

The server has no data, so it cannot know how clients normalise their images. Each client therefore reports `limits`,
the inputs that its model sees for black and for white, and generated pixels are scaled to that range. TARGET, CAN,
LANDER and FedCIL use this.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.training.data import Batch, Shard


class PixelsToInputs(nn.Module):
    """From [0, `white`] to what a model sees. `limits` [2, channels] are its inputs for black and for white."""

    limits: Tensor

    def __init__(self, limits: Tensor, white: int = 1) -> None:
        super().__init__()
        self.white = white
        self.register_buffer("limits", limits)

    def forward(self, images: Tensor) -> Tensor:
        low, high = self.limits[:, :, None, None]
        return low + images * ((high - low) / self.white)


def input_limits(shard: Shard) -> Tensor:
    """What a model sees of black and of white. Images that are not bytes have no such values: take their extremes."""
    if shard.x.dtype == torch.uint8 or not len(shard):
        ends = shard.x.new_zeros(2, shard.x.shape[1])
        ends[1] = 255 if shard.x.dtype == torch.uint8 else 1
    else:
        ends = torch.stack([shard.x.float().amin((0, 2, 3)), shard.x.float().amax((0, 2, 3))])
    return shard.normalize(ends[:, :, None, None]).flatten(1)


def quantised(images: Tensor) -> Tensor:
    return (images.detach().clamp(0, 1) * 255).round().to(torch.uint8)


def pool_of(images: Tensor, limits: Tensor) -> Shard:
    """Byte images as a shard whose labels mean nothing."""
    return Shard(images, torch.zeros(len(images), dtype=torch.long, device=images.device), PixelsToInputs(limits, 255))


def cycle(pool: Shard, size: int, augment: bool, rng: np.random.Generator) -> Iterator[Batch]:
    """Full batches without end, from one shuffled pass after another. The pool may not be empty."""
    waiting = np.zeros(0, np.int64)
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(len(pool))])
        index, waiting = waiting[:size], waiting[size:]
        yield pool.batch(torch.from_numpy(index).to(pool.y.device), rng if augment else None)
