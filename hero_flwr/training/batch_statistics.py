"""How far a batch's activations are from the statistics that a model's BatchNorm layers have stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.models import Model
from hero_flwr.training.loop import batch_norms


@dataclass(frozen=True)
class Moments:
    """One layer's input, by channel: the batch's mean and variance, and the stored ones."""

    mean: Tensor
    variance: Tensor
    stored_mean: Tensor
    stored_variance: Tensor

    def blended(self, earlier: "Moments", momentum: float) -> "Moments":
        """The share `momentum` of the batch's values is taken from `earlier`, as a constant."""
        mean = self.mean.lerp(earlier.mean.detach(), momentum)
        variance = self.variance.lerp(earlier.variance.detach(), momentum)
        return Moments(mean, variance, self.stored_mean, self.stored_variance)


def observe(model: Model, x: Tensor) -> tuple[Tensor, list[Moments]]:
    """The features of `x`, and the moments at every layer with running statistics. Use evaluation mode."""
    found: list[Moments] = []

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        axes = [0, *range(2, inputs[0].ndim)]
        mean = inputs[0].mean(axes, keepdim=True)
        variance = (inputs[0] - mean).square().mean(axes)
        found.append(Moments(mean.flatten(), variance, layer.running_mean, layer.running_var))

    layers: list[nn.Module] = [layer for layer in batch_norms(model) if layer.running_mean is not None]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    try:
        return model.features(x), found
    finally:
        for hook in hooks:
            hook.remove()


def moment_distance(layers: Sequence[Moments]) -> Tensor:
    """Σ_layers ‖μ̂ − μ‖₂ + ‖v̂ − v‖₂ (DeepInversion: Yin et al., 2020)."""
    gaps = ((m.mean - m.stored_mean).norm() + (m.variance - m.stored_variance).norm() for m in layers)
    return sum(gaps, torch.zeros(()))


def moment_divergence(layers: Sequence[Moments]) -> Tensor:
    """KL(N(μ, v) ‖ N(μ̂, v̂)), averaged over each layer's channels and then over the layers."""
    total = torch.zeros(())
    for m in layers:
        found, stored = m.variance + 1e-8, m.stored_variance + 1e-8
        total = total + ((found / stored).log() + (stored + (m.stored_mean - m.mean).square()) / found - 1).mean() / 2
    return total / max(1, len(layers))
