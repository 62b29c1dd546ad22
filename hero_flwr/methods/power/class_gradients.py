"""POWER's way to send a class's mean features: as the gradient that they cause in a network E which everyone knows.

The client takes the gradient of the cross-entropy CE, and the server recovers the label and the mean from it in closed
form. The encoding therefore hides nothing from the server.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.training.layers import seeded_linear

HIDDEN = (128, 128, 64)


class GradientEncoder(nn.Module):
    """A frozen random MLP. Both halves build it from the run's seed, so it is never sent."""

    def __init__(self, features: int, classes: int, seed: int) -> None:
        super().__init__()
        self.features, self.classes = features, classes
        layers: list[nn.Module] = []
        for number, (before, after) in enumerate(pairwise((features, *HIDDEN, classes))):
            layers += [seeded_linear(before, after, seeds.derive(seed, "gradient code", number)), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])
        self.length = sum(parameter.numel() for parameter in self.parameters())

    def encode(self, mean: Tensor, label: Tensor) -> Tensor:
        """∇ CE(E(mean), label) over all parameters, flattened."""
        loss = nn.functional.cross_entropy(self.layers(mean), label)
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(self.parameters()))])

    def decode(self, gradient: Tensor) -> tuple[int, Tensor] | None:
        """The label and the mean, exactly: a first-layer unit's weight gradient is its bias gradient times the input.

        None if no unit has a gradient, as with a single class.
        """
        weights, biases = gradient[: HIDDEN[0] * (self.features + 1)].split(HIDDEN[0] * self.features)
        unit = int(biases.abs().argmax())
        if not biases[unit]:
            return None
        return int(gradient[-self.classes :].argmin()), weights.view(HIDDEN[0], -1)[unit] / biases[unit]
