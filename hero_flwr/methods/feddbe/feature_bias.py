"""FedDBE's two parts: a private offset b on the features z, and a pull of their running mean to the consensus mean.

Below, μ is the weight of the newest batch in the running mean, and d is the number of features.
"""

import torch
from torch import Tensor, nn


class Offset(nn.Module):
    """z + b, where b starts at 0."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.bias


def running_mean(before: Tensor, features: Tensor, momentum: float) -> Tensor:
    """(1 − μ)·before + μ·(the batch's mean), with a gradient only for the batch and no correction for the start."""
    return (1 - momentum) * before.detach() + momentum * features.mean(0)


def mean_penalty(mean: Tensor, agreed: Tensor) -> Tensor:
    """‖mean − agreed‖² / 2d."""
    return (mean - agreed).square().mean() / 2
