"""TagFed's server model for one task, and the loss with which it and its clients distil each other.

Below, z holds the learner's logits over the task's classes N, BCE is the binary cross-entropy, and τ is a temperature.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.training.losses import kl_divergence


def group_loss(logits: Tensor, targets: Tensor, teacher: Tensor, share: float, temperature: float) -> Tensor:
    """a·BCE(z, targets) + (1 − a)·τ²·KL(softmax(teacher/τ) ‖ softmax(z/τ)) / |N|, for the `share` a."""
    distillation = temperature**2 * kl_divergence(logits, teacher, temperature) / logits.shape[1]
    return share * functional.binary_cross_entropy_with_logits(logits, targets) + (1 - share) * distillation


def _normed(maps: bool, before: int, after: int, kernel: int, stride: int) -> nn.Module:
    if maps:
        return nn.Sequential(nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after))
    return nn.Sequential(nn.Linear(before, after, bias=False), nn.BatchNorm1d(after))


class _Residual(nn.Module):
    """The `first` block of a stage changes the width, and halves the sides of maps."""

    def __init__(self, maps: bool, before: int, after: int, first: bool) -> None:
        super().__init__()
        inner = _normed(maps, before, after, 3, 2 if first else 1)
        self.branch = nn.Sequential(inner, nn.ReLU(), _normed(maps, after, after, 3, 1))
        self.shortcut = _normed(maps, before, after, 1, 2) if first else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


class GroupModel(nn.Module):
    """Two stages of two residual blocks, of `width` and 2·`width` channels, average pooling and a linear layer.

    `shape` is that of one sample: maps are convolved, and vectors pass through dense layers.
    """

    def __init__(self, shape: Sequence[int], width: int, classes: int) -> None:
        super().__init__()
        self.maps = len(shape) == 3
        blocks = []
        for before, after in ((shape[0], width), (width, 2 * width)):
            blocks += [_Residual(self.maps, before, after, first=True), _Residual(self.maps, after, after, first=False)]
        self.blocks, self.head = nn.Sequential(*blocks), nn.Linear(2 * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        features = self.blocks(x)
        return self.head(features.mean((2, 3)) if self.maps else features)
