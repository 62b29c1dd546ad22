"""Herding: the samples whose mean feature stays closest to that of their class, as in iCaRL."""

import numpy as np
from torch.nn import functional

from hero_flwr.models import Model
from hero_flwr.training.data import Shard
from hero_flwr.training.features import all_features


def herd(features: np.ndarray, count: int) -> np.ndarray:
    """At most `count` distinct rows. Pick j minimises ‖μ − (the sum of the picked rows + f) / j‖."""
    centred = features - features.mean(0, dtype=np.float64)
    lengths, total = np.square(centred).sum(1), np.zeros(features.shape[1])
    picks = np.empty(min(count, len(features)), np.int64)
    for number in range(len(picks)):
        picks[number] = pick = (lengths + 2 * (centred @ total)).argmin()  # ‖total + f‖², less ‖total‖²
        total += centred[pick]
        lengths[pick] = np.inf
    return picks


def herding_order(model: Model, data: Shard, each: int) -> np.ndarray:
    """Positions in `data`, class by class and best first: at most `each` of a class, by L2-normalised features."""
    features, labels = functional.normalize(all_features(model, data)).cpu().numpy(), data.y.cpu().numpy()
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([np.empty(0, np.int64), *(rows[herd(features[rows], each)] for rows in members)])
