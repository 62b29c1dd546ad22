"""The one evaluator."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.errors import RunError
from hero_flwr.training.assays import average_precisions
from hero_flwr.training.data import Shard
from hero_flwr.training.divergence import where_not_finite
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.losses import Columns


@torch.no_grad()
def count_correct(predictor: nn.Module, shard: Shard, seen: Columns) -> int:
    """How many labels are the highest-scoring seen class. The predictor is told no task."""
    predictor.to(shard.y.device).eval()
    correct = 0
    with fast_layers([predictor]):
        for batch in shard.in_order():
            scores = _checked(lambda x: seen.of(predictor(x)), batch.x)
            correct += int((seen.index[scores.argmax(1)] == batch.y).sum())
    return correct


@torch.no_grad()
def assay_precisions(predictor: nn.Module, shard: Shard) -> np.ndarray:
    """Each assay's average precision on multi-label data, or NaN where it has none."""
    predictor.to(shard.y.device).eval()
    scores = [_checked(predictor, batch.x) for batch in shard.in_order()]
    return average_precisions(torch.cat(scores or [shard.y]).cpu().numpy(), shard.y.cpu().numpy())


def _checked(predict: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    scores = predict(x)
    if scores.isnan().any():
        raise RunError(
            f"the tensor of test scores is not finite{where_not_finite(lambda: predict(x))}. "
            "Check that code, and what `predictor` is given"
        )
    return scores


class StandalonePredictor(nn.Module):
    """Stored samples in, class scores out, with −∞ for unseen classes: what the evaluator scores."""

    unseen: Tensor

    def __init__(self, normalize: nn.Module, predictor: nn.Module, seen: Columns) -> None:
        super().__init__()
        self.normalize, self.predictor = normalize, predictor
        self.register_buffer("unseen", ~seen.mask)

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(self.normalize(x)).masked_fill(self.unseen, -torch.inf)
