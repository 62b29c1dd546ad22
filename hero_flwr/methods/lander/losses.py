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
