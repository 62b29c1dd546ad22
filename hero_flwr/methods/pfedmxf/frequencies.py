"""Changes to a d × d weight matrix as sums of cosine patterns, for our approximation of pFedMxF.

A change is the inverse two-dimensional Fourier transform (IDFT2) of a sparse spectrum S. Each slot, which is a pair of
a client and a stage, owns some frequencies (u, v) of S. No two slots share one, so their changes are orthogonal.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import seeds


@lru_cache(maxsize=2)
def shuffled_frequencies(width: int, seed: int) -> np.ndarray:
    """Positions u·d + v in a random order. (u, v) and (−u, −v) give one pattern, so one of each such pair is here."""
    u, v = np.divmod(np.arange(width * width), width)
    chosen = np.flatnonzero(u * width + v < (-u % width) * width + (-v % width))
    return seeds.generator(seed, "frequencies").permutation(chosen)


def slot_positions(slots: np.ndarray, count: int, width: int, seed: int) -> np.ndarray:
    """`count` positions for each slot in turn. No two slots share one."""
    return shuffled_frequencies(width, seed)[(slots[:, None] * count + np.arange(count)).ravel()]


def weight_change(coefficients: Tensor, positions: Tensor, width: int) -> Tensor:
    """d·Re(IDFT2(S)), where S [..., d, d] has `coefficients` [..., n] at `positions` and is 0 elsewhere."""
    spectrum = coefficients.new_zeros(*coefficients.shape[:-1], width * width).index_copy(-1, positions, coefficients)
    return torch.fft.ifft2(spectrum.unflatten(-1, (width, width)), norm="ortho").real


class FrequencyAdapter(nn.Module):
    """One slot's coefficients, which train, on top of the change that all other slots make."""

    positions: Tensor
    others: Tensor

    def __init__(self, coefficients: Tensor, positions: Tensor, others: Tensor) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(coefficients)
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("others", others, persistent=False)

    def forward(self) -> Tensor:
        return self.others + weight_change(self.coefficients, self.positions, self.others.shape[-1])
