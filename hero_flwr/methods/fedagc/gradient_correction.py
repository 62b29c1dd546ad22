"""The three rules of our approximation of FedAGC.

They reconcile the gradients of new and old data, rank samples by their distance from the class's centroid, and group
the clients whose updates agree. The paper's abstract names these ideas, and the formulas are ours.
"""

import numpy as np
import torch
from torch import Tensor

from hero_flwr.training.vectors import cosines


def reconciled(new: Tensor, old: Tensor) -> Tensor:
    """The mean, or on conflict the d that minimises max(‖d − new‖/‖new‖, ‖d − old‖/‖old‖), which opposes neither."""
    new_length, old_length, product = torch.stack([new.norm(), old.norm(), new.dot(old)]).tolist()
    if not new_length or not old_length:
        return new + old
    return new.lerp(old, new_length / (new_length + old_length) if product < 0 else 0.5)


def centroid_order(features: Tensor, labels: Tensor) -> np.ndarray:
    """All rows, by their distance from the mean row of their class."""
    distances = features.new_empty(len(labels))
    for label in labels.unique():
        rows = features[labels == label]
        distances[labels == label] = (rows - rows.mean(0)).norm(dim=1)
    return np.argsort(distances.cpu().numpy(), kind="stable")


def agreeing(updates: Tensor, threshold: float) -> np.ndarray:
    """A mask of the pairs of rows whose cosine is at least `threshold`. Every row agrees with itself."""
    rows = updates.double()
    return (cosines(rows, rows).clamp(min=-1) >= threshold).numpy() | np.eye(len(updates), dtype=bool)
