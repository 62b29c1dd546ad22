"""O-FCL's memory, which is balanced over classes and filled with the samples that the model is surest of.

A sample's uncertainty is the Bregman information of its logits z_j under several random perturbations j, which are
called views. LSE stands for the logarithm of the sum of exponentials.
"""

from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor

from hero_flwr.methods.ofcl.augmentations import twelve_views
from hero_flwr.models import Model


def bregman_information(logits: Tensor) -> Tensor:
    """mean_j LSE(z_j) − LSE(mean_j z_j) for each sample, from logits [views, samples, classes]."""
    return logits.logsumexp(2).mean(0) - logits.mean(0).logsumexp(1)


@torch.no_grad()
def perturbed_logits(
    model: Model, x: Tensor, modality: str, views: int, noise: float, rng: np.random.Generator
) -> Tensor:
    """[views, samples, classes]. Images have twelve views. Other inputs get noise; for token ids, the features do."""
    if modality == "image":
        return torch.stack([model(view) for view in twelve_views(x, rng)])
    clean, rest = (model.features(x), model.head) if modality == "text" else (x, model)
    draws = torch.from_numpy(rng.normal(0, noise, (views, *clean.shape))).to(clean)
    return torch.stack([rest(clean + draw) for draw in draws])


def class_quotas(counts: np.ndarray, budget: int) -> np.ndarray:
    """Classes within an equal share keep all, and the others divide the remaining slots equally, rounded down.

    With fewer slots than classes, the first classes keep one sample each.
    """
    if counts.sum() <= budget:
        return counts
    if budget < len(counts):
        return (np.arange(len(counts)) < budget).astype(counts.dtype)
    small = counts <= budget // len(counts)
    return np.minimum(counts, (budget - counts[small].sum()) // (~small).sum())


def balanced_choice(
    labels: np.ndarray, budget: int, current: Collection[int], score: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The positions that stay. A `current` class over its quota keeps its lowest scores, any other its first rows.

    `score` is given the positions that compete. The result lists each class's best first, for later truncation.
    """
    classes, counts = np.unique(labels, return_counts=True)
    quotas = class_quotas(counts, budget)
    scores = np.zeros(len(labels))
    contested = np.flatnonzero(np.isin(labels, np.intersect1d(classes[counts > quotas], list(current))))
    if len(contested):
        scores[contested] = score(contested)
    order = np.argsort(scores, kind="stable")
    return np.concatenate([order[labels[order] == label][:quota] for label, quota in zip(classes, quotas, strict=True)])
