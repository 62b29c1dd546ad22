"""FedGen's generator, a small network that turns a label y and noise ε into a feature vector of that class."""

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.training.data import Batch


class FeatureGenerator(nn.Module):
    """G(y, ε): noise and a one-hot label in, features out. It has no buffers, so a batch needs two labels."""

    def __init__(self, classes: int, noise: int, hidden: int, width: int) -> None:
        super().__init__()
        self.classes, self.noise = classes, noise
        norm = nn.BatchNorm1d(hidden, track_running_stats=False)
        self.layers = nn.Sequential(nn.Linear(noise + classes, hidden), norm, nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        return self.layers(torch.cat([noise, nn.functional.one_hot(labels, self.classes).to(noise.dtype)], 1))

    def draw(self, prior: np.ndarray, size: int, rng: np.random.Generator) -> Batch:
        """Inputs for at least two samples: noise that is uniform on [0, 1), and labels from `prior`."""
        size, device = max(2, size), next(self.parameters()).device
        labels = rng.choice(self.classes, size, p=prior.astype(np.float64) / prior.sum(dtype=np.float64))
        noise = rng.random((size, self.noise), np.float32)
        x, y, index = (torch.tensor(array, device=device) for array in (noise, labels, np.arange(size)))
        return Batch(x, y, index)
