"""MFCL's generator, and the loss with which it is trained against a frozen model, without labels or data.

The loss has four terms. The cross-entropy CE, at the temperature T, makes the teacher sure of each image. L_div spreads
a batch over the classes, L_BN matches the statistics that the teacher's BatchNorm layers have stored, and L_pr keeps
each image near a blurred copy of itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.methods.families.conv_generators import ConvGenerator
from hero_flwr.methods.families.synthesis import require_finite
from hero_flwr.models import Model
from hero_flwr.training.batch_statistics import moment_divergence, observe
from hero_flwr.training.losses import Columns


@dataclass(frozen=True)
class ModelInversion:
    """L_G = CE(o/T, argmax o) + w_div·L_div + w_bn·L_BN + w_prior·L_pr, for the teacher's known logits o."""

    teacher: Model
    known: Columns
    temperature: float
    w_div: float
    w_bn: float
    w_prior: float

    def loss(self, images: Tensor) -> Tensor:
        features, moments = observe(self.teacher, images)
        logits = self.known.of(self.teacher.head(features))
        return (
            functional.cross_entropy(logits / self.temperature, logits.argmax(1))
            + self.w_div * imbalance(logits)
            + self.w_bn * moment_divergence(moments)
            + self.w_prior * functional.mse_loss(images, blurred(images))
        )

    def train(self, generator: ConvGenerator, steps: int, batch: int, lr: float) -> float:
        """Go on training `generator` with a new Adam, and return the last loss."""
        optimizer = torch.optim.Adam(generator.train().parameters(), lr, fused=True)
        for _ in range(steps):
            loss = self.loss(generator.sample(batch))
            require_finite(loss)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()


def imbalance(logits: Tensor) -> Tensor:
    """L_div = 1 − H(p̄)/ln q, for the batch's mean prediction p̄ over q classes; 0 for a single class."""
    if logits.shape[1] == 1:
        return logits.new_zeros(())
    mean = logits.softmax(1).mean(0)
    return 1 + (mean * mean.clamp(min=1e-12).log()).sum() / math.log(len(mean))


def blurred(images: Tensor) -> Tensor:
    """Under the normalised 5×5 kernel exp(−(a² + b²)/4), with reflected borders."""
    rows, columns = (images.new_tensor(_blur_matrix(side)) for side in images.shape[2:])
    return rows @ images @ columns.T


def _blur_matrix(side: int) -> np.ndarray:
    """The kernel is separable. As a matrix it fits any side, and has a deterministic gradient on a GPU."""
    kernel = np.exp(-(np.arange(-2, 3) ** 2) / 4)
    padded = np.eye(side)[np.pad(np.arange(side), 2, "reflect")]
    return np.lib.stride_tricks.sliding_window_view(padded, 5, axis=0) @ (kernel / kernel.sum())


def input_generator(latent: int, shape: Sequence[int], width: int) -> ConvGenerator:
    """MFCL's generator. Its images have mean 0 and variance 1, and reach a model as they are."""
    ending = nn.Sequential(nn.Tanh(), nn.BatchNorm2d(shape[0], affine=False))
    return ConvGenerator(latent, shape, width, ending, grid=8, eps=0.8, bias=True)
