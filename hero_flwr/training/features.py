"""Class means of a trained model's features."""

import torch
from torch import Tensor

from hero_flwr.models import Model
from hero_flwr.training.data import Shard
from hero_flwr.training.prototypes import ClassMeans


@torch.no_grad()
def mean_features(model: Model, data: Shard, classes: int) -> tuple[Tensor, Tensor]:
    """The classes in `data` and their mean features, from one pass over every sample in evaluation mode."""
    means = ClassMeans(classes, model.width, data.y.device)
    model.eval()
    for batch in data.in_order():
        means.add(model.features(batch.x), batch.y)
    return means.result()
