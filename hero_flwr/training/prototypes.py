"""Class means, and prediction by the nearest of them."""

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.models import Model


class ClassMeans:
    """Running means of vectors by class."""

    def __init__(self, classes: int, width: int, device: torch.device) -> None:
        self.sums = torch.zeros(classes, width, device=device)
        self.counts = torch.zeros(classes, device=device)

    def add(self, values: Tensor, labels: Tensor) -> None:
        self.sums.index_add_(0, labels, values.detach())
        self.counts.index_add_(0, labels, self.counts.new_ones(len(labels)))

    def result(self) -> tuple[Tensor, Tensor]:
        """The classes that occurred, and their means."""
        classes = self.counts.nonzero().flatten()
        return classes, self.sums[classes] / self.counts[classes, None]


class NearestPrototype(nn.Module):
    """Scores that rank classes by Euclidean distance. A class without a prototype scores −∞."""

    prototypes: Tensor
    missing: Tensor

    def __init__(self, model: Model, prototypes: np.ndarray, known: np.ndarray) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("prototypes", torch.tensor(prototypes))
        self.register_buffer("missing", torch.tensor(~known.any(axis=1)))

    def forward(self, x: Tensor) -> Tensor:
        # −‖u − p‖² less the term ‖u‖², which no class changes; float64 keeps the cancellation harmless.
        features, prototypes = self.model.features(x).double(), self.prototypes.double()
        return (2 * features @ prototypes.T - prototypes.square().sum(1)).masked_fill(self.missing, -torch.inf)
