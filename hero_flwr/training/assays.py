"""The loss and the score of multi-label data: labels are [samples, assays] of 1, 0 and `MISSING` (HERO, N.1)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hero_flwr.datasets.graphs import MISSING
from hero_flwr.training.losses import Columns


class Assays(Columns):
    """Columns that are each a question of their own."""

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The binary cross-entropy, averaged over the labels that were measured. 0 if none was."""
        logits, labels = self.of(logits), self.of(labels)
        known = labels != MISSING
        losses = functional.binary_cross_entropy_with_logits(logits, (labels == 1).to(logits.dtype), reduction="none")
        return torch.where(known, losses, 0).sum() / known.sum().clamp(min=1)


def average_precisions(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each assay's AP over its measured labels (eq. 21), or NaN if it lacks positives or negatives.

    AP is the mean, over the positives, of the precision among the samples that score at least as high.
    """
    result = np.full(labels.shape[1], np.nan)
    for assay, (column, truth) in enumerate(zip(scores.T, labels.T, strict=True)):
        measured, positives = np.sort(column[truth != MISSING]), np.sort(column[truth == 1])
        if 0 < len(positives) < len(measured):
            hits, called = (len(ranked) - np.searchsorted(ranked, positives) for ranked in (positives, measured))
            result[assay] = np.mean(hits / called)
    return result
