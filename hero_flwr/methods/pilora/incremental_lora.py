"""PILoRA's low-rank factors, its distances, and its weighting of prototypes (Guo et al., 2024).

Each stage i adds a pair of factors A_i and B_i, of rank r, to a frozen weight of width d. Below, f is a feature vector,
m is a prototype, μ_j is the mean feature that client j has for a class, and τ is a temperature.
"""

import numpy as np
import torch
from torch import Tensor, nn


def first_factors(blocks: int, rank: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A as a linear layer starts and B = 0, for the query and the value of each block."""
    a = rng.uniform(-1, 1, (blocks, 2, rank, width)) / np.sqrt(width)
    return {"a": a.astype(np.float32), "b": np.zeros((blocks, 2, width, rank), np.float32)}


class IncrementalLoRA(nn.Module):
    """This stage's factors A [..., r, d] and B [..., d, r], beside the earlier ones, stacked along a first axis."""

    earlier_a: Tensor
    earlier_b: Tensor

    def __init__(self, a: Tensor, b: Tensor, earlier_a: Tensor, earlier_b: Tensor, sum_factors: bool) -> None:
        super().__init__()
        self.a, self.b, self.sum_factors = nn.Parameter(a), nn.Parameter(b), sum_factors
        self.register_buffer("earlier_a", earlier_a, persistent=False)
        self.register_buffer("earlier_b", earlier_b, persistent=False)

    def forward(self) -> Tensor:
        """(Σ B_i)(Σ A_i), or Σ B_i·A_i."""
        if self.sum_factors:
            return (self.earlier_b.sum(0) + self.b) @ (self.earlier_a.sum(0) + self.a)
        return torch.einsum("s...or,s...ri->...oi", self.earlier_b, self.earlier_a) + self.b @ self.a

    def overlap(self) -> Tensor:
        """Σ_i |A_i·Aᵀ|₁ over the earlier stages."""
        return (self.earlier_a @ self.a.mT).abs().sum()


def distances(features: Tensor, prototypes: Tensor) -> Tensor:
    """√(‖f − m‖²/d) for each feature and prototype."""
    squares = features.square().sum(1, keepdim=True) + prototypes.square().sum(1) - 2 * features @ prototypes.T
    return (squares / features.shape[1]).clamp(min=1e-12).sqrt()


def prototype_weights(prototypes: np.ndarray, means: np.ndarray, temperature: float) -> np.ndarray:
    """For one class: softmax(s/τ), where s is 1/Σ_j ‖m_k − μ_j‖ scaled to [0, 1]. Equal s give equal weights."""
    totals = np.array([np.linalg.norm(means - row, axis=1).sum() for row in prototypes.astype(np.float64)])
    closeness = 1 / (totals + 1e-12)
    weights = np.exp((closeness - closeness.max()) / (np.ptp(closeness) or 1) / temperature)
    return weights / weights.sum()
