"""The gradient matching of FedOMG and STAMP: the direction near the mean update that best serves the worst-served one.

The updates D_k are those of clients or of tasks, and D₀ is their mean. Among the directions within κ·‖D₀‖ of D₀, the
search is for the one whose smallest inner product with any D_k is largest. It is solved through its dual, over shares
a_k that sum to 1, which needs only the inner products of the updates.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

EPSILON = 1e-4
HALVING_STEPS = 30
GRAM_COLUMNS = 1 << 16
"""How many entries of each update are held in float64 at a time."""


@dataclass(frozen=True)
class GradientMatching:
    """The radius κ, and the momentum SGD that finds the shares a, whose rate halves every `HALVING_STEPS`."""

    kappa: float
    steps: int
    lr: float
    momentum: float

    def direction(self, updates: Tensor) -> tuple[Tensor, np.ndarray]:
        """(D₀ + κ·‖D₀‖·Dₐ/‖Dₐ‖) / (1 + κ²), and a. D₀ is the mean of the rows of `updates`, and Dₐ = Σ a_k·D_k."""
        gram = _scaled_gram(updates)
        radius = self.kappa * np.sqrt(gram.mean() + EPSILON)
        shares = self._shares(gram, radius)
        mix = (1 / len(gram) + radius * shares / (_norm(shares, gram) + EPSILON)) / (1 + self.kappa**2)
        return updates.new_tensor(mix) @ updates, shares

    def _shares(self, gram: np.ndarray, radius: float) -> np.ndarray:
        """The iterate a = softmax(z) with the lowest Dₐ·D₀ + radius·‖Dₐ‖, from z = 0."""
        agreement = gram.mean(1)
        logits, velocity = np.zeros((2, len(gram)))
        lowest, best = np.inf, np.full(len(gram), 1 / len(gram))
        for step in range(self.steps + 1):
            shares = np.exp(logits - logits.max())
            shares /= shares.sum()
            norm = _norm(shares, gram)
            if (value := shares @ agreement + radius * norm) < lowest:
                lowest, best = value, shares
            slope = agreement + radius * (gram @ shares) / norm
            velocity = self.momentum * velocity + shares * (slope - shares @ slope)
            logits = logits - self.lr * 0.5 ** (step // HALVING_STEPS) * velocity
        return best


def _scaled_gram(updates: Tensor) -> np.ndarray:
    """The rows' inner products, in units of their mean length."""
    gram = torch.zeros(len(updates), len(updates), dtype=torch.float64, device=updates.device)
    for block in map(Tensor.double, updates.split(GRAM_COLUMNS, 1)):
        gram += block @ block.T
    return (gram / (gram.diagonal() + EPSILON).sqrt().mean().square()).cpu().numpy()


def _norm(shares: np.ndarray, gram: np.ndarray) -> float:
    return float(np.sqrt(shares @ gram @ shares + EPSILON))
