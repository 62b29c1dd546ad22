"""Synaptic intelligence (Zenke et al., 2017), measured along the path of FedSSI's surrogate model.

The surrogate v starts at the global weights v₀. It follows the gradient g of the loss at the rate η, and is pulled back
to v₀ with the strength q. A parameter's importance Ω is its part S in the fall of the loss, divided by the square of
how far it moved plus a damping ξ.
"""

import torch
from torch import Tensor, nn

from hero_flwr.training.vectors import gradient_vector, load_parameters, parameter_vector


class SurrogatePath:
    """An optimizer with the step Δv = −η·(g + q·(v − v₀)). It credits each parameter with S = Σ −g·Δv."""

    def __init__(self, module: nn.Module, lr: float, pull: float) -> None:
        self.module, self.lr, self.pull = module, lr, pull
        self.start = parameter_vector(module)
        self.moved, self.credit = torch.zeros_like(self.start), torch.zeros_like(self.start)

    def step(self) -> None:
        gradient = gradient_vector(self.module)
        change = -self.lr * (gradient + self.pull * self.moved)
        self.credit -= gradient * change
        self.moved += change
        load_parameters(self.module, self.start + self.moved)

    def importance(self, damping: float) -> Tensor:
        """max(S, 0)/((v − v₀)² + ξ). A negative importance would reward leaving the anchor without bound."""
        return self.credit.relu() / (self.moved.square() + damping)


def stiffness(importance: Tensor, strength: float, lr: float) -> Tensor:
    """a·Ω, at most 1/(2η). At that value one SGD step on a·Ω·(w − w*)² lands on w*, and above it overshoots."""
    scaled = strength * importance
    return scaled.clamp(max=1 / (2 * lr)) if lr else scaled
