"""LANDER's bounding loss, and the factors that balance the current task against the earlier ones.

The bounding loss lets a projected feature lie anywhere within the radius r of its class's anchor, measured as the mean
squared error (MSE). The factors use u = log₂(n/2 + 1) and v = √(k/n), where k of the n classes are old.
"""

import math

from torch import Tensor
from torch.nn import functional


def bounding_loss(projected: Tensor, anchors: Tensor, radius: float) -> Tensor:
    """max(0, MSE − r), where the mean covers the batch and every dimension before the hinge."""
    return (functional.mse_loss(projected, anchors) - radius).relu()


def balance(old: int, new: int) -> tuple[float, float]:
    """The factors (1 + 1/u)/v of the current task and u·v of the earlier ones."""
    u, v = math.log2((old + new) / 2 + 1), math.sqrt(old / (old + new))
    return (1 + 1 / u) / v, u * v
