"""The weighted binary cross-entropy of GLFC and LGA, and the normalisation of its sample weights.

A sample's weight is divided by the mean weight of its group, so that old and new classes learn at one pace.
"""

from torch import Tensor
from torch.nn import functional


def relative_to_group(values: Tensor, groups: Tensor) -> Tensor:
    """Each value over the mean of those in its group."""
    same = groups[:, None] == groups
    return values / ((same * values).sum(1) / same.sum(1) + 1e-8)


def binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean over samples and columns, with a weight for each sample."""
    return functional.binary_cross_entropy_with_logits(logits, targets, None if weights is None else weights[:, None])
