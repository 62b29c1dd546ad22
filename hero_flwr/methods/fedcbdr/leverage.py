"""FedCBDR's choice of samples on the server, by their leverage in the features of the whole federation.

The features of all n samples are stacked and decomposed as U·Σ·Vᵀ. A sample's leverage score is the squared norm of its
row of U, which is high if the sample lies in a direction that few others share.
"""

from collections.abc import Mapping

import numpy as np
import torch

RANK_TOLERANCE = 1e-5
"""Singular values below this share of the largest are the rounding of float32 uploads."""


def left_singular_blocks(features: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Each client's rows of U. At most n/2 columns are kept, since with n of them every score would be 1."""
    stack = np.concatenate(list(features.values()), dtype=np.float64)
    u, values, _ = torch.linalg.svd(torch.from_numpy(stack), full_matrices=False)
    rank = max(1, min(int((values > RANK_TOLERANCE * values[0]).sum()), len(stack) // 2))
    return _by_client(u[:, :rank].float().numpy(), features)


def draw(scores: Mapping[int, np.ndarray], budget: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """min(budget, n) distinct rows over all clients, each draw in proportion to the scores that are left."""
    weights = np.concatenate(list(scores.values()), dtype=np.float64) + 1e-12  # a row of zeros is drawn last
    drawn = rng.choice(len(weights), min(budget, len(weights)), replace=False, p=weights / weights.sum())
    parts = _by_client(np.isin(np.arange(len(weights)), drawn), scores)
    return {client: np.flatnonzero(part) for client, part in parts.items() if part.any()}


def _by_client(stack: np.ndarray, like: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    return dict(zip(like, np.split(stack, np.cumsum([len(part) for part in like.values()])[:-1]), strict=True))
