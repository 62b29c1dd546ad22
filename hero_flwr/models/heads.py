"""Heads with hidden layers. The default head is one linear layer."""

from collections.abc import Sequence

from torch import nn


def dense_head(hidden: Sequence[int], width: int, classes: int, final_relu: bool = False) -> nn.Module:
    """Linear layers with ReLUs between them. `final_relu` clips the logits at zero, as in HtFLlib."""
    layers: list[nn.Module] = []
    for size in (*hidden, classes):
        layers += [nn.Linear(width, size), nn.ReLU()]
        width = size
    return nn.Sequential(*(layers if final_relu else layers[:-1]))


def vit_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 768), nn.Tanh(), nn.Linear(768, classes))
