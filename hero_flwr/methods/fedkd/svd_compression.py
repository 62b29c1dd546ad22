"""FedKD's compression of a matrix into a truncated singular value decomposition U·diag(s)·Vᵀ.

The algebra runs in torch, whose threads a run fixes, so that its bits repeat.
"""

from collections.abc import Sequence

import numpy as np
import torch


def compress(array: np.ndarray, energy: float) -> tuple[np.ndarray, ...]:
    """(U, s, Vᵀ) of the least rank r with Σ_{j≤r} s_j² > energy·Σ s_j², or `(array,)` if that is no larger.

    A kernel counts as the matrix [out, in·height·width]. Vectors stay whole, and zeros have rank 0.
    """
    if array.ndim < 2 or not array.size or energy >= 1:
        return (array,)
    matrix = torch.tensor(array, dtype=torch.float64).flatten(1)
    tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if tall else matrix
    squares, vectors = torch.linalg.eigh(wide @ wide.T)  # several times faster than an SVD, and ample in float64
    squares = squares.flip(0).clamp(min=0)
    totals = squares.cumsum(0)
    rank = int((totals <= energy * totals[-1]).sum()) + 1 if totals[-1] > 0 else 0
    if rank * (sum(matrix.shape) + 1) >= array.size:
        return (array,)
    left, values = vectors.flip(1)[:, :rank], squares[:rank].sqrt()
    right = left.T @ wide / values[:, None]
    left, right = (right.T, left.T) if tall else (left, right)
    factors = (left.clamp(-1, 1), values, right.clamp(-1, 1))
    return tuple(np.ascontiguousarray(factor.numpy(), array.dtype) for factor in factors)


def restore(parts: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """The array that the result of `compress` stands for."""
    if len(parts) == 1:
        return parts[0]
    left, values, right = map(torch.tensor, parts)
    return ((left * values) @ right).numpy().reshape(shape)
