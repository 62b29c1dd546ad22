"""POWER's choice of the samples to replay, which are those with the most neighbours in embedding space.

A sample covers those within a radius of it. The choice is greedy, and each pick counts only samples that are not yet
covered.
"""

import torch
from torch import Tensor

RESTORE_AT = 0.9


def covers(embeddings: Tensor, radius: float) -> Tensor:
    """[i, j] is whether j is i, or strictly within `radius` × the mean of the whole distance matrix from i."""
    distances = torch.cdist(embeddings, embeddings, compute_mode="donot_use_mm_for_euclid_dist")
    return (distances < radius * distances.mean()).fill_diagonal_(True)


def best_covering(embeddings: Tensor, count: int, radius: float) -> list[int]:
    """Take the sample that covers most, set those aside, and repeat. They return once 90% are set aside."""
    near = covers(embeddings, radius)
    left, picks = near.new_ones(len(near)), []
    for _ in range(min(count, len(near))):
        picks.append(int(torch.where(left, (near & left).sum(1), -1).argmax()))
        left &= ~near[picks[-1]]
        if (~left).sum() >= RESTORE_AT * len(left):
            left[:] = True
            left[picks] = False
    return picks
