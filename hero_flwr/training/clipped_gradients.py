"""The sum of a batch's gradients, with each sample's clipped by itself.

The loss only ever sees a batch of one sample, so no model or loss can let one sample change another's gradient.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.sample_gradients import GRADIENT_VALUES

MARGIN = 1 - 1e-5
"""Norms are clipped this far below their limit, so that rounding cannot carry one above it."""
MOST_TOGETHER = 256


def clipping_factors(norms: Tensor, limit: float) -> Tensor:
    """0 where a norm is not finite."""
    return (MARGIN * limit / norms).clamp(max=1).nan_to_num(0)


def runs_alone(modules: Sequence[nn.Module]) -> bool:
    """Whether samples should go one at a time: vmap would bypass a feature cache, and has no recurrent layers."""
    layers = (layer for module in modules for layer in module.modules())
    return any(isinstance(layer, nn.RNNBase) or getattr(layer, "feature_cache", None) for layer in layers)


class _Loss(nn.Module):
    def __init__(self, modules: Sequence[nn.Module], loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.parts, self._loss = nn.ModuleList(modules), loss

    def forward(self, x: Tensor, y: Tensor, index: Tensor) -> Tensor:
        return self._loss(Batch(x[None], y[None], index[None]))


class ClippedGradients:
    """It has three ways to the same sum, and keeps to the fastest that the model and the loss allow.

    1. Under vmap, without forming the gradient of a dense layer, which is the outer product of two vectors.
    2. Under vmap, with every gradient formed.
    3. A sample at a time.
    """

    def __init__(self, modules: Sequence[nn.Module], loss: Callable[[Batch], Tensor], limit: float) -> None:
        self._whole, self._loss, self._limit = _Loss(modules, loss), loss, limit
        self.parameters = {name: p for name, p in self._whole.named_parameters() if p.requires_grad}
        holders = Counter(id(p) for layer in self._whole.modules() for p in layer.parameters(recurse=False))
        dense = {
            name: layer
            for name, layer in self._whole.named_modules()
            if type(layer) is nn.Linear
            and "forward" not in vars(layer)
            and all(p.requires_grad and holders[id(p)] == 1 for p in layer.parameters())
        }
        self.ways = [] if runs_alone(modules) else [partial(self._together, dense), partial(self._together, {})]

    def summed(self, data: Shard, index: Tensor, augment: np.random.Generator | None) -> dict[str, Tensor]:
        """In float64, for each of `parameters`."""
        while self.ways and len(index):
            held = [(layer, dict(layer._parameters)) for layer in self._whole.modules()]
            try:
                return self.ways[0](data.batch(index, augment))
            except RuntimeError:  # vmap cannot trace everything, such as a branch on a value
                del self.ways[0]
            finally:
                for layer, parameters in held:  # functional_call does not restore a layer that occurs twice
                    layer._parameters.update(parameters)
        sums = self._zeros()
        for position in index.view(-1, 1):
            loss = self._loss(data.batch(position, augment))
            gradients = torch.autograd.grad(loss, list(self.parameters.values()), allow_unused=True)
            used = zip(self.parameters, gradients, strict=True)
            self._add(sums, {name: gradient.to_dense()[None] for name, gradient in used if gradient is not None}, {})
        return sums

    def _zeros(self) -> dict[str, Tensor]:
        return {name: torch.zeros_like(p, dtype=torch.float64) for name, p in self.parameters.items()}

    def _together(self, dense: Mapping[str, nn.Linear], batch: Batch) -> dict[str, Tensor]:
        weights = {name: p.detach() for name, p in self.parameters.items() if name.rpartition(".")[0] not in dense}
        probes = {name: layer.weight.new_zeros(1, layer.out_features) for name, layer in dense.items()}

        def value(varied: tuple[dict[str, Tensor], dict[str, Tensor]], *sample: Tensor) -> tuple[Tensor, Any]:
            with _probed(dense, varied[1]) as inputs:
                return torch.func.functional_call(self._whole, varied[0], sample), inputs

        each = torch.func.vmap(torch.func.grad_and_value(value, has_aux=True), (None, 0, 0, 0), randomness="different")
        size = min(MOST_TOGETHER, max(1, GRADIENT_VALUES // max(1, sum(map(torch.numel, weights.values())))))
        sums = self._zeros()
        for chunk in zip(*(part.split(size) for part in (batch.x, batch.y, batch.index)), strict=True):
            with warnings.catch_warnings(action="ignore"):  # vmap warns of every operation that it has to loop over
                (gradients, slopes), (losses, inputs) = each((weights, probes), *chunk)
            if losses.requires_grad:
                raise RuntimeError("the loss reaches a parameter in a way that this would miss")
            self._add(sums, gradients, {name: (slopes[name][:, 0], rows[:, 0]) for name, rows in inputs.items()})
        return sums

    def _add(
        self, sums: dict[str, Tensor], gradients: Mapping[str, Tensor], products: Mapping[str, tuple[Tensor, Tensor]]
    ) -> None:
        """Each tensor has a row for each sample. A product holds a dense layer's output gradient and its input."""
        rows = {name: gradient.reshape(len(gradient), -1).double() for name, gradient in gradients.items()}
        pairs = {f"{name}.weight": (slope.double(), x.double()) for name, (slope, x) in products.items()}
        rows |= {f"{name}.bias": slope.double() for name, (slope, _) in products.items() if f"{name}.bias" in sums}
        norms = [row.norm(dim=1) for row in rows.values()]
        norms += [slope.norm(dim=1) * x.norm(dim=1) for slope, x in pairs.values()]
        factors = clipping_factors(torch.stack(norms).norm(dim=0), self._limit)
        kept: Any = slice(None) if factors.all() else factors > 0  # 0 × NaN would be NaN
        for name, row in rows.items():
            sums[name] += (factors[kept] @ row[kept]).view_as(sums[name])
        for name, (slope, x) in pairs.items():
            sums[name] += (factors[kept, None] * slope[kept]).T @ x[kept]


@contextmanager
def _probed(layers: Mapping[str, nn.Linear], probes: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """Each layer notes its input, and adds its probe of zeros, whose gradient is that of the layer's output."""
    inputs: dict[str, Tensor] = {}

    def forward(name: str, layer: nn.Linear, x: Tensor) -> Tensor:
        if name in inputs or x.shape != (1, layer.in_features):
            raise RuntimeError("the layer's gradient is no single outer product")
        inputs[name] = x
        bias = None if layer.bias is None else layer.bias.detach()
        return nn.functional.linear(x, layer.weight.detach(), bias) + probes[name]

    for name, layer in layers.items():
        vars(layer)["forward"] = partial(forward, name, layer)
    try:
        yield inputs
    finally:
        for layer in layers.values():
            del vars(layer)["forward"]
