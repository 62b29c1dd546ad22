"""Models and data under which a short run gives nearly the same numbers on every CPU.

The activations are smooth, because a ReLU turns a difference in the last bit into another gradient. No bias precedes
a BatchNorm, because its gradient is rounding noise, which Adam would scale up to a full step.

The released code also runs this file, so it may import only names that b2a2cdf has.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import nn

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets import Reader


class Dropout(nn.Module):
    """Draws with `torch.rand`, because `nn.Dropout` has another generator in builds of torch that use MKL."""

    def forward(self, x):
        return x * (torch.rand(x.shape) > 0.1) / 0.9 if self.training else x


def convolutions(inputs):
    first = [nn.Conv2d(inputs.shape[0], 8, 3, stride=2, bias=False), nn.BatchNorm2d(8), nn.SiLU()]
    return nn.Sequential(*first, nn.Conv2d(8, 16, 3), nn.Tanh(), Dropout())


class NeighbourMean(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs.shape[0], 16), nn.Tanh(), Dropout())

    def forward(self, nodes):
        start, end = nodes.edges
        targets = end[:, None].expand(-1, nodes.features.shape[1])
        return self.layers(nodes.features.scatter_reduce(0, targets, nodes.features[start], "mean")[nodes.rows])


class BlendedDigits:
    """An image generator that needs no eigenvectors, whose signs depend on the linear algebra library."""

    latent_dim = 12

    def __init__(self, device):
        self.images = torch.tensor(datasets.load(DatasetSettings()).x[: self.latent_dim], device=device).flatten(1)

    def sample_latents(self, count, rng):
        return rng.standard_normal((count, self.latent_dim))

    def decode(self, latents):
        return (latents.softmax(1) @ self.images).view(-1, 1, 8, 8)


@cache
def _graph():
    """Each digit is a node, joined to the three that are most like it. Ties go to the lowest index."""
    digits = datasets.load(DatasetSettings())
    x = digits.x.reshape(len(digits.x), -1)
    distances = (x**2).sum(axis=1) - 2 * x @ x.T  # exact, since pixels are sixteenths
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, kind="stable")[:, :3]
    pairs = [(node, other) for node, near in enumerate(nearest) for other in near]
    return replace(digits, x=x, modality="node", graph={"edges": np.unique(np.sort(pairs), axis=0)})


def _with_domains(_):
    digits = datasets.load(DatasetSettings())
    return replace(digits, domains=np.arange(len(digits.y)) % 3, domain_names=("a", "b", "c"))


def _with_clients(_):
    digits = datasets.load(DatasetSettings())
    return replace(digits, clients=np.arange(len(digits.y)) % 7 // 2, client_names=("a", "b", "c", "d"))


GRAPH = Reader("digit-graph", lambda _: _graph(), needs_files=False)
DOMAINS = Reader("digit-domains", _with_domains, scenario="domain-il", needs_files=False)
CLIENTS = Reader("digit-clients", _with_clients, needs_files=False)
