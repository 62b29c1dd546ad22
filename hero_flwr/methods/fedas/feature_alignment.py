"""FedAS's alignment loss, which pulls features toward the class means that the client's previous extractor gave.

Below, h_i is the feature vector of sample i, y_i its label, P_c the mean of class c, and d the number of features.
"""

from torch import Tensor


def alignment_loss(features: Tensor, labels: Tensor, means: Tensor) -> Tensor:
    """Σ_c mean_{i: y_i = c} ‖h_i − P_c‖²/d over the batch's classes. `means` has a row P_c for every class."""
    alike = (labels[:, None] == labels).sum(1)
    return ((features - means[labels]).square().mean(1) / alike).sum()
