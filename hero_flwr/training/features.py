"""A trained model's features, and their class means."""

import torch
from torch import Tensor

from hero_flwr.models import Model
from hero_flwr.training.data import Shard
from hero_flwr.training.prototypes import ClassMeans


@torch.no_grad()
def all_features(model: Model, data: Shard) -> Tensor:
    """A row for each sample, in evaluation mode and without augmentation."""
    model.eval()
    rows = [model.features(batch.x) for batch in data.in_order()]
    return torch.cat(rows) if rows else torch.empty(0, model.width, device=data.y.device)


@torch.no_grad()
def mean_features(model: Model, data: Shard, classes: int) -> tuple[Tensor, Tensor]:
    """The classes in `data` and their mean features, from one pass over every sample in evaluation mode."""
    means = ClassMeans(classes, model.width, data.y.device)
    model.eval()
    for batch in data.in_order():
        means.add(model.features(batch.x), batch.y)
    return means.result()
