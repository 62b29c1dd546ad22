"""LANDER's synthesis, in which images grow from their classes' anchors and must project near them.

An anchor, the text embedding of a class's name, passes through a random noisy layer and then the generator. The loss is
that of `methods/families/synthesis.py` plus λ times the bounding loss. The student learns the teacher's projection as
well as its logits.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.methods.families.conv_generators import pixel_generator
from hero_flwr.methods.families.synthesis import BETAS, Synthesis, reinitialised
from hero_flwr.methods.lander.losses import bounding_loss
from hero_flwr.training.optimizers import SGD


class LearnedNormalize(nn.Module):
    """(x − mean)/std by channel, with both learned."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.full((channels, 1, 1), 0.5))
        self.std = nn.Parameter(torch.full((channels, 1, 1), 0.2))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class AnchoredSynthesis(Synthesis):
    """The noisy layer is the only source of variety, and is drawn anew for each round. The body carries over.

    `anchors` has a row for every class id, and `projection` is the teacher's map from features to anchors.
    """

    def __init__(
        self,
        *common: Any,
        anchors: Tensor,
        projection: nn.Module,
        radius: float,
        lam: float,
        group: int,
        stats_lr: float,
        rescale: bool,
    ) -> None:
        super().__init__(*common)
        self.anchors, self.projection, self.radius, self.lam = anchors, projection, radius, lam
        self.stats_lr, self.rescale = stats_lr, rescale
        recipe, group = self.recipe, min(group, len(self.known.index))  # one map would repeat an image for a class
        self.noisy = NoisyLayer(anchors.shape[1], recipe.noise_dim, recipe.synthesis_batch, group).to(self.device)
        self.generator = pixel_generator(recipe.noise_dim, recipe.shape, recipe.generator_width).to(self.device)
        self.normalize = LearnedNormalize(recipe.shape[0]).to(self.device)
        self.student_projection = reinitialised(projection)
        self.learners.append(self.student_projection)

    def begin_round(self) -> tuple[Tensor, torch.optim.Optimizer]:
        self.noisy.redraw()
        groups: list[dict[str, Any]] = [
            {"params": [*self.noisy.parameters(), *self.generator.parameters()]},
            {"params": self.normalize.parameters(), "lr": self.stats_lr},
        ]
        positions = even_labels(len(self.known.index), self.recipe.synthesis_batch, self.rng)
        labels = self.known.index[torch.from_numpy(positions).to(self.device)]
        return labels, torch.optim.Adam(groups, self.recipe.generator_lr, BETAS, fused=True)

    def generate(self, labels: Tensor) -> Tensor:
        return self.generator(self.noisy(self.anchors[labels]))

    def for_pool(self, images: Tensor) -> Tensor:
        """With `rescale`, the pixels that the clients' normalisation turns into what the teacher saw."""
        if not self.rescale:
            return images
        low, high = self.limits[:, :, None, None]
        return (self.normalize(images) - low) / (high - low).clamp(min=1e-12)

    def content_loss(self, features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        bound = bounding_loss(self.projection(features), self.anchors[labels], self.radius)
        return super().content_loss(features, logits, labels) + self.lam * bound

    def imitation_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        gap = functional.mse_loss(self.student_projection(student), self.projection(teacher))
        return super().imitation_loss(student, teacher) + self.lam * gap

    def student_optimizer(self) -> SGD:
        parameters = [parameter for module in self.learners for parameter in module.parameters()]
        return SGD(parameters, self.recipe.student_lr, momentum=0.9, weight_decay=2e-4)


def even_labels(classes: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Every class in turn as often as `size` allows, then distinct classes at random."""
    turns, rest = divmod(size, classes)
    return np.concatenate([np.tile(np.arange(classes), turns), rng.choice(classes, rest, replace=False)])


class NoisyLayer(nn.Module):
    """BatchNorm, then a linear map of its own for every `group` samples of a batch (NAYER: Tran et al., 2024)."""

    def __init__(self, inputs: int, outputs: int, batch: int, group: int) -> None:
        super().__init__()
        self.group, maps = group, math.ceil(batch / group)
        self.norm = nn.BatchNorm1d(inputs)
        self.weight = nn.Parameter(torch.empty(maps, inputs, outputs))
        self.bias = nn.Parameter(torch.empty(maps, 1, outputs))
        self.redraw()

    def redraw(self) -> None:
        nn.init.normal_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, embeddings: Tensor) -> Tensor:
        count, maps = len(embeddings), len(self.weight)
        groups = nn.functional.pad(self.norm(embeddings), (0, 0, 0, maps * self.group - count))
        return torch.baddbmm(self.bias, groups.view(maps, self.group, -1), self.weight).flatten(0, 1)[:count]
