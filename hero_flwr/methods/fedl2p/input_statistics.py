"""The statistics of a client's data that FedL2P's meta-nets read, from one pass over all its samples.

The vector ξ says how far the client's inputs to each BatchNorm layer are from the layer's stored statistics. The vector
e holds the mean and the standard deviation of the inputs to each layer that has parameters.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.methods.fedl2p.mixed_norms import mixable_norms
from hero_flwr.training.batch_statistics import Moments, moment_divergence
from hero_flwr.training.data import Shard

EPSILON = 1e-5


@dataclass(frozen=True)
class InputStatistics:
    norms: list[Moments]
    """At each of `mixable_norms`, by channel."""
    layers: Tensor
    """e: the mean and the standard deviation of all inputs to each of `weighted_layers`, or zeros for token ids."""

    @property
    def divergences(self) -> Tensor:
        """ξ: for each BatchNorm layer, the channels' mean of (KL(local ‖ stored) + KL(stored ‖ local))/2."""
        return torch.stack([_symmetric_divergence(moments) for moments in self.norms])


def weighted_layers(model: nn.Module) -> list[nn.Module]:
    """The modules with parameters of their own."""
    return [layer for layer in model.modules() if next(layer.parameters(recurse=False), None) is not None]


@torch.no_grad()
def input_statistics(model: nn.Module, data: Shard) -> InputStatistics:
    """From one pass in evaluation mode. Where one value gives no variance, the stored moments count as the local."""
    norms, layers = mixable_norms(model), weighted_layers(model)
    sums: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if inputs and isinstance(inputs[0], Tensor) and inputs[0].is_floating_point():
            rows = (inputs[0].transpose(0, 1).flatten(1) if layer in norms else inputs[0].reshape(1, -1)).double()
            found = [rows.new_full((len(rows),), rows.shape[1]), rows.sum(1), rows.square().sum(1)]
            sums[layer] = torch.stack(found) + sums.get(layer, 0)

    hooks = [layer.register_forward_pre_hook(note) for layer in dict.fromkeys([*norms, *layers])]
    try:
        for batch in data.in_order():
            model.eval()(batch.x)
    finally:
        for hook in hooks:
            hook.remove()

    table = torch.zeros(len(layers), 2, device=data.y.device)
    for row, layer in zip(table, layers, strict=True):
        if layer in sums:
            mean, variance = _moments(sums[layer].sum(1))
            row[0], row[1] = mean, (variance + EPSILON).sqrt()
    return InputStatistics([_beside_stored(layer, sums.get(layer)) for layer in norms], table.flatten())


def _moments(sums: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the unbiased variance, from the count, the sum and the sum of squares."""
    count, total, squares = sums
    return (total / count).float(), ((squares - total.square() / count) / (count - 1).clamp(min=1)).relu().float()


def _beside_stored(layer: Any, sums: Tensor | None) -> Moments:
    stored = layer.running_mean.clone(), layer.running_var.clone()
    mean, variance = _moments(sums) if sums is not None and sums[0, 0] > 1 else stored
    return Moments(mean, variance, *stored)


def _symmetric_divergence(moments: Moments) -> Tensor:
    local, stored = (moments.mean, moments.variance + EPSILON), (moments.stored_mean, moments.stored_variance + EPSILON)
    return moment_divergence([Moments(*local, *stored), Moments(*stored, *local)])
