"""FedL2P's meta-nets, which turn a client's statistics ξ and e into the settings of its fine-tuning.

    β = clip(bn_net(ξ), 0, 1)    η = clip(lr_net(e), 0, 1000)·η₀

Here β has a mixture for each BatchNorm layer, η has a learning rate for each tensor, and η₀ holds learned base rates.
The statistics are defined in `input_statistics.py`.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from hero_flwr.methods.fedl2p.input_statistics import InputStatistics, weighted_layers
from hero_flwr.methods.fedl2p.mixed_norms import mixable_norms
from hero_flwr.training.vectors import trainable_parameters

HIDDEN = 100
MAX_FACTOR = 1000.0


class MetaNets(nn.Module):
    """Sized for `model`. They start near β = 0.5 and η = `base_lr`. Without BatchNorm there is no `bn_net`."""

    def __init__(self, model: nn.Module, base_lr: float) -> None:
        super().__init__()
        norms, tensors = len(mixable_norms(model)), len(trainable_parameters(model))
        self.bn_net = _mlp(norms, norms, bias=0.5) if norms else None
        self.lr_net = _mlp(2 * len(weighted_layers(model)), tensors, bias=1.0)
        self.base_lr = nn.Parameter(torch.full((tensors,), float(base_lr)))

    def forward(self, statistics: InputStatistics) -> tuple[Tensor, Tensor]:
        """β for each BatchNorm layer, and η for each trainable tensor."""
        rates = _clipped(self.lr_net(statistics.layers), MAX_FACTOR) * self.base_lr
        if self.bn_net is None:
            return rates.new_empty(0), rates
        return _clipped(self.bn_net(statistics.divergences), 1.0), rates

    @torch.no_grad()
    def step(self, net_lr: float, rate_lr: float) -> None:
        """SGD with every gradient entry clipped to ±1. The base rates stay at or above 0."""
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.sub_(parameter.grad.clamp(-1, 1), alpha=rate_lr if parameter is self.base_lr else net_lr)
        self.base_lr.clamp_(min=0)
        self.zero_grad()


def _mlp(inputs: int, outputs: int, bias: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise((inputs, HIDDEN, HIDDEN, outputs)):
        layer = nn.Linear(before, after)
        nn.init.xavier_normal_(layer.weight, gain=0.1)
        nn.init.constant_(layer.bias, bias)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _clipped(values: Tensor, limit: float) -> Tensor:
    """Clipped to [0, limit], with the gradient of the identity."""
    return values.detach().clamp(0, limit) + (values - values.detach())
