"""FedL2P's BatchNorm, which normalises with a mixture of the model's stored statistics and the client's own.

Each layer has one number β, the share of the client's statistics, and the loss can be differentiated by it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.training.batch_statistics import Moments
from hero_flwr.training.loop import batch_norms


def mixable_norms(model: nn.Module) -> list[nn.Module]:
    """The BatchNorm layers that store statistics, without subclasses that compute something else."""
    plain = nn.modules.batchnorm._BatchNorm.forward
    return [layer for layer in batch_norms(model) if layer.running_mean is not None and type(layer).forward is plain]


@contextmanager
def mixed_norms(model: nn.Module, moments: Sequence[Moments], betas: Tensor) -> Iterator[None]:
    """Each of `mixable_norms` uses (1 − β)·stored + β·local, for its mean and its variance. Gradients reach `betas`.

    Local means the batch's in training mode, and else a running average that starts at `moments`.
    The layers end as plain ones that store the mixture.
    """
    layers: list[tuple[Any, Moments, Tensor]] = list(zip(mixable_norms(model), moments, betas, strict=True))
    for layer, start, beta in layers:
        layer.running_mean.copy_(start.mean)
        layer.running_var.copy_(start.variance)
        vars(layer)["forward"] = partial(_normalize, layer, start, beta)
    try:
        yield
    finally:
        for layer, start, beta in layers:
            del layer.forward
            layer.running_mean.copy_(start.stored_mean.lerp(layer.running_mean, beta.detach()))
            layer.running_var.copy_(start.stored_variance.lerp(layer.running_var, beta.detach()))


def _normalize(layer: Any, start: Moments, beta: Tensor, x: Tensor) -> Tensor:
    mean, variance, shape = layer.running_mean, layer.running_var, (-1,) + (1,) * (x.ndim - 2)
    x = x.to(mean.dtype)  # under engine.precision=bf16, the statistics stay in float32
    if layer.training:
        axes, count = [0, *range(2, x.ndim)], x.numel() // x.shape[1]
        mean = x.mean(axes)
        variance = (x - mean.view(shape)).square().mean(axes)
        momentum = 0.1 if layer.momentum is None else layer.momentum
        layer.running_mean.lerp_(mean.detach(), momentum)
        layer.running_var.lerp_(variance.detach() * count / max(1, count - 1), momentum)
    scale = (start.stored_variance.lerp(variance, beta) + layer.eps).rsqrt()
    scale = scale if layer.weight is None else scale * layer.weight
    shift = -start.stored_mean.lerp(mean, beta) * scale
    shift = shift if layer.bias is None else shift + layer.bias
    return torch.addcmul(shift.view(shape), x, scale.view(shape))
