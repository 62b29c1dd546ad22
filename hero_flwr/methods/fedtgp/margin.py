"""FedTGP's adaptive margin δ, and the loss with which the server trains the global prototypes P_c.

Below, p is an uploaded prototype of the class y, q_c is the mean of the uploads of class c, and CE is the
cross-entropy.
"""

import torch
from torch import Tensor
from torch.nn import functional


def widest_gap(means: Tensor) -> float:
    """max_c min_{c'≠c} ‖q_c − q_c'‖, for two or more rows."""
    distances = torch.cdist(means.double(), means.double())
    return float(distances.fill_diagonal_(torch.inf).amin(1).max())


def margin_loss(points: Tensor, prototypes: Tensor, positions: Tensor, margin: float) -> Tensor:
    """CE(−a, y) with a_c = ‖p − P_c‖ + δ·[c = y]."""
    squares = points.square().sum(1, keepdim=True) - 2 * points @ prototypes.T + prototypes.square().sum(1)
    distances = squares.clamp(min=1e-12).sqrt()
    return functional.cross_entropy(-distances - margin * functional.one_hot(positions, len(prototypes)), positions)
