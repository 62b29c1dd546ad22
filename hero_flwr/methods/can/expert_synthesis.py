"""The synthesis that clients' models guide, and the division of a replay buffer, in our approximation of CAN.

An expert is the uploaded model of the client that knows a class best. It adds a term to the loss of TARGET's generator,
which is in `methods/target/meta_synthesis.py`. Below, x̂ is a synthetic image and ŷ the label that it is made for.
These formulas are ours, since only the paper's abstract was available.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr.methods.target.meta_synthesis import MetaSynthesis
from hero_flwr.models import Model
from hero_flwr.training.batch_statistics import Moments
from hero_flwr.training.losses import Columns


def class_hits(logits: Tensor, labels: Tensor, columns: Columns) -> np.ndarray:
    """[2, classes]: each class's correct predictions among `columns`, and its samples."""
    correct = columns.index[columns.of(logits).argmax(1)] == labels
    return np.stack([np.bincount(y.cpu().numpy(), minlength=logits.shape[1]) for y in (labels[correct], labels)])


def expertise(hits: np.ndarray) -> np.ndarray:
    """r/(n + 2), so that a perfect score on few samples does not win. It is −1 for a class without samples."""
    correct, samples = hits.astype(np.float64)
    return np.where(samples > 0, correct / (samples.clip(0) + 2), -1)


def allocation(forgetting: np.ndarray, size: int) -> np.ndarray:
    """One image for each class, and the rest of `size` in proportion to `forgetting`, by largest remainder.

    With fewer images than classes, the most forgotten get one each.
    """
    floor = int(size >= len(forgetting))
    shares = forgetting if forgetting.any() else np.ones(len(forgetting))
    quotas = (size - floor * len(shares)) * shares / shares.sum()
    counts = floor * (1 + quotas.astype(np.int64))
    counts[np.argsort(counts - quotas, kind="stable")[: size - counts.sum()]] += 1
    return counts


class NavigatedSynthesis(MetaSynthesis):
    """TARGET's synthesis for the classes that have an expert, with the term w_expert·CE(expert of ŷ (x̂), ŷ).

    `experts` pairs frozen models with their classes. The pool's labels ŷ are kept.
    """

    def __init__(self, *common: Any, experts: Sequence[tuple[Model, Columns]], w_expert: float, **meta: Any) -> None:
        super().__init__(*common, **meta)
        self.experts, self.w_expert = experts, w_expert
        self.classes = torch.cat([classes.index for _, classes in experts]).sort().values
        self.labels = self.classes[:0]

    def begin_round(self) -> tuple[Tensor, torch.optim.Optimizer]:
        """The classes take turns, so that none is left without images by chance."""
        size = self.recipe.synthesis_batch
        turns = (self.round_number - 1) * size + torch.arange(size, device=self.device)
        labels = self.classes[turns % len(self.classes)]
        self.labels = torch.cat([self.labels, labels])[-self.recipe.pool_size :]
        return labels, super().begin_round()[1]

    def generator_loss(self, images: Tensor, labels: Tensor) -> tuple[Tensor, list[Moments]]:
        loss, moments = super().generator_loss(images, labels)
        for expert, classes in self.experts if self.w_expert else ():
            if count := int((own := classes.mask[labels]).sum()):
                term = self.known.cross_entropy(expert(self.normalize(images[own])), labels[own])
                loss = loss + self.w_expert * count / len(labels) * term
        return loss, moments
