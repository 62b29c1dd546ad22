"""FedAS's pull of features toward the class means that an earlier extractor gave."""

from torch import Tensor


def alignment_loss(features: Tensor, labels: Tensor, means: Tensor) -> Tensor:
    """Σ_c mean_{i: y_i = c} ‖h_i − P_c‖²/d over the batch's classes. `means` has a row P_c for every class."""
    alike = (labels[:, None] == labels).sum(1)
    return ((features - means[labels]).square().mean(1) / alike).sum()
