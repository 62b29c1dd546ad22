"""Shards as tensors on the device, cut into batches and augmented a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.config import TrainSettings
from hero_flwr.datasets import Dataset
from hero_flwr.models import feature_cache
from hero_flwr.training import runtime

INFERENCE_VALUES = 1 << 19
"""Input values in a batch that needs no gradient: 170 CIFAR images, and never over 512 samples."""


class Normalize(nn.Module):
    """From samples as they are stored to what a model sees."""

    mean: Tensor
    std: Tensor

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        shape = (-1,) + (1,) * (dataset.x.ndim - 2)
        scale = 255 if dataset.modality == "image" and dataset.x.dtype == np.uint8 else 1
        self.is_text = dataset.modality == "text"
        self.register_buffer("mean", scale * torch.tensor(list(dataset.mean), dtype=torch.float32).view(shape))
        self.register_buffer("std", scale * torch.tensor(list(dataset.std), dtype=torch.float32).view(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x.long() if self.is_text else (x.float() - self.mean) / self.std


class LessOffsets(nn.Module):
    """From a table's own values, in float64, to samples as they are stored."""

    offsets: Tensor

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.tensor(list(dataset.offsets), dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offsets).float()


class FromGiven(nn.Module):
    """From samples in the shape and type in which the user passed them to what a model sees."""

    stored: Tensor

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.normalize = Normalize(dataset)
        self.shape, self.channels_last = dataset.x.shape[1:], dataset.given_channels_last
        self.register_buffer("stored", torch.from_numpy(np.zeros(1, dataset.x.dtype)))

    def forward(self, x: Tensor) -> Tensor:
        if self.stored.dtype != torch.uint8:  # floats must not pass for pixels from 0 to 255
            x = x.type_as(self.stored)
        x = x.movedim(-1, 1).contiguous() if self.channels_last else x
        return self.normalize(x.reshape(-1, *self.shape))


@dataclass(frozen=True)
class Batch:
    """Normalised inputs, labels, and the samples' positions in their shard."""

    x: Tensor
    y: Tensor
    index: Tensor
    source: "Shard | None" = field(default=None, repr=False, compare=False)
    """The shard that it was cut from, which has its samples as they are stored."""


@dataclass(frozen=True)
class Shard:
    """Samples as they are stored, with the means to normalise them."""

    x: Tensor
    y: Tensor
    normalize: nn.Module

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, normalize: nn.Module, device: torch.device) -> "Shard":
        return cls(torch.from_numpy(x).to(device), torch.from_numpy(y).to(device), normalize.to(device))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Tensor | slice) -> "Shard":
        return replace(self, x=self.x[index], y=self.y[index])

    def __add__(self, other: "Shard") -> "Shard":
        return replace(self, x=torch.cat([self.x, other.x]), y=torch.cat([self.y, other.y]))

    def batch(self, index: Tensor, augment: np.random.Generator | None = None) -> Batch:
        x = self.x.index_select(0, index)
        x = self.normalize(crop_and_flip(x, augment) if augment else x)
        if not augment and runtime.is_fast():
            feature_cache.offer(x, self.in_order)
        return Batch(x, self.y.index_select(0, index), index, self)

    def in_order(self) -> Iterator[Batch]:
        """Every sample once, not augmented, in large batches."""
        size = min(512, max(1, INFERENCE_VALUES // self.x.shape[1:].numel()))
        return map(self.batch, torch.arange(len(self), device=self.y.device).split(size) if len(self) else ())

    def epoch(self, settings: TrainSettings, rng: np.random.Generator) -> Iterator[Batch]:
        order = rng.permutation(len(self)) if settings.shuffle else np.arange(len(self))
        sizes = batch_sizes(len(self), settings.batch_size, settings.drop_last)
        for index in upload(order[: sum(sizes)], self.y.device).split(sizes):
            yield self.batch(index, rng if settings.augment else None)


def upload(draws: np.ndarray, device: torch.device) -> Tensor:
    """A plain copy to a GPU waits for all earlier steps. One from pinned memory joins their queue."""
    values = torch.from_numpy(draws)
    if not runtime.tuning().gpu_fast:
        return values.to(device)
    return (values.pin_memory() if device.type == "cuda" else values).to(device, non_blocking=True)


def batch_sizes(samples: int, size: int, drop_last: bool) -> list[int]:
    """A shard smaller than a batch still trains. A lone last sample joins the batch before it (BatchNorm)."""
    full, rest = divmod(samples, size)
    if not rest or (full and drop_last):
        return [size] * full
    return [size] * (full - 1) + [size + 1] if full and rest == 1 else [size] * full + [rest]


def crop_and_flip(images: Tensor, rng: np.random.Generator, padding: int = 4) -> Tensor:
    """Shift each image by up to `padding` pixels, filling with zeros, and mirror half of them."""
    count, _, height, width = images.shape
    draws = np.vstack([rng.integers(0, 2 * padding + 1, (2, count)), rng.random(count) < 0.5])
    top, left, mirrored = upload(draws, images.device)
    windows = nn.functional.pad(images, (padding,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    crops = windows[torch.arange(count, device=images.device), :, top, left]
    return torch.where(mirrored.bool()[:, None, None, None], crops.flip(3), crops)
