"""FedKTL's classifier, which scores against an equiangular tight frame (ETF).

The frame gives each of the C classes a fixed direction, and the directions are as far apart as they can be. Below, θ_c
is the angle between a sample's embedding and the direction of class c, m is the margin that is added to the angle of
the label y, and s scales the cosines before the cross-entropy CE.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.training.losses import Columns

LARGEST_COSINE = 1 - 1e-6
"""The arccosine has an infinite slope at ±1."""


def simplex_frame(classes: int, rng: np.random.Generator) -> np.ndarray:
    """V = √(C/(C−1))·Q·(I − 11ᵀ/C) for a random orthogonal Q. Column c is the direction of class c."""
    rotation = np.linalg.qr(rng.standard_normal((classes, classes)))[0]
    return (np.sqrt(classes / (classes - 1)) * rotation @ (np.eye(classes) - 1 / classes)).astype(np.float32)


class FrameClassifier(nn.Module):
    """Scores a class by the cosine between the model's output and the class's direction."""

    frame: Tensor

    def __init__(self, model: nn.Module, frame: Tensor) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("frame", frame)

    def embed(self, x: Tensor) -> Tensor:
        return functional.normalize(self.model(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.embed(x) @ self.frame


def angular_margin_loss(cosines: Tensor, labels: Tensor, columns: Columns, scale: float, margin: float) -> Tensor:
    """CE(s·a, y) over `columns`, with a_y = cos(θ_y + m) and a_c = cos θ_c for the other classes."""
    widened = (cosines.clamp(-LARGEST_COSINE, LARGEST_COSINE).acos() + margin).cos()
    is_label = labels[:, None] == torch.arange(cosines.shape[1], device=labels.device)
    return columns.cross_entropy(scale * torch.where(is_label, widened, cosines), labels)
