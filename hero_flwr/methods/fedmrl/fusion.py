"""FedMRL's two models: the narrow shared one, and the fused one that a client predicts with.

A linear projector Π fuses the shared features g(x) and the private features f(x) of a sample x into one vector r.
"""

import torch
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.models import Model
from hero_flwr.training.layers import seeded_linear


def narrowed(model: Model, width: int, classes: int, seed: int) -> Model:
    """The model's extractor, pooled to `width` features, under a new linear head."""
    head = seeded_linear(width, classes, seeds.derive(seed, "init", "narrow head"))
    return Model(model.extractor, head, model.native, width)


class FusedModel(nn.Module):
    """The private head on r = Π(concat(g(x), f(x)))."""

    def __init__(self, model: Model, auxiliary: Model, projector: nn.Module) -> None:
        super().__init__()
        self.model, self.auxiliary, self.projector = model, auxiliary, projector

    def features(self, x: Tensor) -> Tensor:
        return self.projector(torch.cat([self.auxiliary.features(x), self.model.features(x)], 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.model.head(self.features(x))
