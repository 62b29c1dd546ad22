"""FedALA's adaptive local aggregation, which blends a client's own tensors with the global ones.

Each entry has a share W between 0 and 1 of the global value, and the shares are learned by gradient descent on the
client's loss L at the rate η, while both sets of tensors stay fixed.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.models import Model
from hero_flwr.training.data import Batch
from hero_flwr.training.vectors import trainable_parameters


def top_parameters(model: Model, depth: int) -> list[nn.Parameter]:
    """The trainable parameters of the extractor's last `depth` layers that have any, and those of the head."""
    layers = [[p for p in layer.parameters(recurse=False) if p.requires_grad] for layer in model.extractor.modules()]
    chosen = [layer for layer in layers if layer][-depth:] if depth else []
    return list(dict.fromkeys([*(p for layer in chosen for p in layer), *trainable_parameters(model.head)]))


class Blend:
    """Holds `parameters` at t = u + (g − u)·W, where g is their value at the start, u is `own` and W is `shares`."""

    def __init__(self, parameters: Sequence[nn.Parameter], own: Sequence[Tensor], shares: Sequence[Tensor]) -> None:
        self.parameters, self.own = parameters, own
        self.received = [parameter.detach().clone() for parameter in parameters]
        self.shares = [share.clone() for share in shares]
        self._apply()

    def learn(self, batches: Iterable[Batch], loss: Callable[[Batch], Tensor], rate: float) -> float:
        """W ← clip(W − η·∂L/∂t·(g − u), 0, 1) on each batch. Returns the last batch's loss."""
        value = torch.zeros(())
        for batch in batches:
            value = loss(batch)
            gradients = torch.autograd.grad(value, self.parameters, materialize_grads=True)
            for share, gradient, received, own in zip(self.shares, gradients, self.received, self.own, strict=True):
                share.addcmul_(gradient, received - own, value=-rate).clamp_(0, 1)
            self._apply()
        return float(value.detach())

    @torch.no_grad()
    def _apply(self) -> None:
        for parameter, own, received, share in zip(self.parameters, self.own, self.received, self.shares, strict=True):
            parameter.copy_(own.lerp(received, share))


def has_settled(losses: Sequence[float], window: int, threshold: float) -> bool:
    """There are more than `window` losses, and the last `window` have a standard deviation below `threshold`."""
    return len(losses) > window and float(np.std(losses[-window:])) < threshold
