"""A shard as PyTorch's own DataLoader, for training loops that are not ours."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import data

from hero_flwr.datasets import Dataset
from hero_flwr.training.data import Normalize, Shard


class _Samples(data.Dataset[tuple[Tensor, Tensor]]):
    """Samples are normalised as they are drawn, since floats take four times the memory of stored images."""

    def __init__(self, shard: Shard) -> None:
        self.shard = shard

    def __len__(self) -> int:
        return len(self.shard)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.shard.normalize(self.shard.x[index]), self.shard.y[index]


def shard_loader(
    x: np.ndarray, y: np.ndarray, normalize_as: Dataset | None, batch_size: int, shuffle: bool, seed: int
) -> data.DataLoader[tuple[Tensor, Tensor]]:
    """The loader has a generator of its own, so iterating leaves torch's global one as it is."""
    normalize = nn.Identity() if normalize_as is None else Normalize(normalize_as)
    samples = _Samples(Shard.of(x, y, normalize, torch.device("cpu")))
    shuffle = bool(shuffle and len(samples))  # torch refuses to shuffle no samples
    return data.DataLoader(samples, batch_size, shuffle, generator=torch.Generator().manual_seed(seed))
