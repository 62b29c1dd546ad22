"""The one evaluator."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.errors import RunError
from hero_flwr.training.assays import average_precisions
from hero_flwr.training.data import Shard
from hero_flwr.training.divergence import where_not_finite
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.inference import outputs
from hero_flwr.training.losses import Columns


def count_correct(predictor: nn.Module, shard: Shard, seen: Columns) -> int:
    """How many labels are the highest-scoring seen class. The predictor is told no task."""
    return int((best_classes(predictor, shard, seen) == shard.y).sum())


@torch.no_grad()
def best_classes(predictor: nn.Module, shard: Shard, seen: Columns) -> Tensor:
    """Each sample's highest-scoring class among `seen`."""
    predictor.to(shard.y.device).eval()
    with fast_layers([predictor]):
        best = _reduced(lambda x: seen.of(predictor(x)), shard, lambda scores: scores.argmax(1))
    return seen.index[torch.cat(best)] if best else seen.index[:0]


@torch.no_grad()
def all_scores(predictor: nn.Module, shard: Shard, classes: int) -> Tensor:
    """A row for each sample and a column for each class, seen or not."""
    predictor.to(shard.y.device).eval()
    with fast_layers([predictor]):
        scores = _reduced(predictor, shard, lambda scores: scores)
    return torch.cat(scores) if scores else torch.zeros(0, classes, device=shard.y.device)


@torch.no_grad()
def assay_precisions(predictor: nn.Module, shard: Shard) -> np.ndarray:
    """Each assay's average precision on multi-label data, or NaN where it has none."""
    predictor.to(shard.y.device).eval()
    scores = _reduced(predictor, shard, lambda scores: scores)
    return average_precisions(torch.cat(scores or [shard.y]).cpu().numpy(), shard.y.cpu().numpy())


def _reduced(predict: Callable[[Tensor], Tensor], shard: Shard, reduce: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """`reduce` of each batch's scores. NaN is refused only at the end, so that a GPU need not wait between batches."""
    results, flaws = [], []
    for _, scores in outputs(predict, shard):
        results.append(reduce(scores))
        flaws.append(scores.isnan().any())
    if flaws and torch.stack(flaws).any():
        spoilt = (batch.x for batch, scores in outputs(predict, shard) if scores.isnan().any())
        place = next((where_not_finite(partial(predict, x)) for x in spoilt), "")
        raise RunError(
            f"the tensor of test scores is not finite{place}. Check that code, and what `predictor` is given"
        )
    return results


class StandalonePredictor(nn.Module):
    """Stored samples in, class scores out, with −∞ for unseen classes: what the evaluator scores."""

    unseen: Tensor

    def __init__(self, normalize: nn.Module, predictor: nn.Module, seen: Columns) -> None:
        super().__init__()
        self.normalize, self.predictor = normalize, predictor
        self.register_buffer("unseen", ~seen.mask)

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(self.normalize(x)).masked_fill(self.unseen, -torch.inf)
