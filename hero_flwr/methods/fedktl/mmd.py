"""The maximum mean discrepancy (MMD), by which FedKTL's server brings mapped prototypes near valid latent vectors.

It compares two samples of vectors, x and w, through a kernel k that is a sum of Gaussians of the widths σ.
"""

import torch
from torch import Tensor

WIDTHS = (10.0, 15.0, 20.0, 50.0)


def squared_mmd(first: Tensor, second: Tensor, by_median: bool = False) -> Tensor:
    """mean k(x, x′) + mean k(w, w′) − 2·mean k(x, w), diagonals included, with k = Σ_σ exp(−‖a − b‖²/(2σ)).

    `by_median` scales the widths so that σ = 20 becomes half the median of ‖x − w‖². Without it, the last
    term underflows once the samples are some thousands apart in squared distance.
    """
    across, widths = _squared_distances(first, second), first.new_tensor(WIDTHS)
    if by_median:
        widths = widths * across.detach().median().clamp(min=torch.finfo(first.dtype).eps) / 40

    def mean_kernel(distances: Tensor) -> Tensor:
        return (-distances / (2 * widths[:, None, None])).exp().sum(0).mean()

    within = mean_kernel(_squared_distances(first, first)) + mean_kernel(_squared_distances(second, second))
    return within - 2 * mean_kernel(across)


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    return (first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T).clamp(min=0)
