"""FOT's subspaces of each layer's inputs: sketching them, growing their bases, and projecting updates off them.

A layer is the matrix [out, d] that acts on inputs of d values. Its bias is a last column, whose input is always 1.
Below, X holds a layer's inputs, O is the orthonormal basis of its inputs in earlier tasks, and σ stands for the
singular values of a sketch.
"""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.models.state import frozen_parameters
from hero_flwr.training.data import Shard

Layer = nn.Linear | nn.Conv2d
BLOCK_VALUES = 1 << 22
"""Of the patches or the noise that a sketch handles at once."""


def matrix_layers(model: nn.Module) -> dict[str, Layer]:
    """Subclasses are left out, since they may use their weights in another way, as attention's output layer does.

    So are layers that were built frozen.
    """
    modules: dict[str, Any] = {name: layer for name, layer in model.named_modules() if not frozen_parameters(layer)}
    return {name: layer for name, layer in modules.items() if type(layer) in (nn.Linear, nn.Conv2d)}


def input_width(layer: Layer) -> int:
    return layer.weight[0].numel() + (layer.bias is not None)


def sketch_shape(layer: Layer, factor: float) -> tuple[int, int]:
    return input_width(layer), math.ceil(factor * input_width(layer))


def input_rows(layer: Layer, x: Tensor) -> Tensor:
    """A row for each vector that the layer's matrix meets. The groups of a convolution count as further patches."""
    if isinstance(layer, nn.Conv2d):
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        padded = functional.pad(x, layer._reversed_padding_repeated_twice, mode)
        x = functional.unfold(padded, layer.kernel_size, layer.dilation, 0, layer.stride).transpose(1, 2)
    rows = x.reshape(-1, layer.weight[0].numel())
    return rows if layer.bias is None else functional.pad(rows, (0, 1), value=1.0)


def outside(rows: Tensor, basis: Tensor) -> Tensor:
    """The part of each row that is orthogonal to the orthonormal columns of `basis`."""
    return rows - rows @ basis @ basis.T


class Sketch:
    """A = R·Z, for the residuals R = X − O·Oᵀ·X of a layer's inputs and standard normal Z. It is a forward pre-hook."""

    def __init__(self, layer: Layer, basis: Tensor, factor: float) -> None:
        self.basis = basis
        self.matrix = basis.new_zeros(sketch_shape(layer, factor))
        self._squares = basis.new_zeros(2, dtype=torch.float64)

    def __call__(self, layer: Any, arguments: tuple[Tensor, ...]) -> None:
        x, width = arguments[0], self.matrix.shape[1]
        growth = math.prod(layer.weight.shape[2:])  # of a sample, when it is cut into patches
        for samples in x.split(max(1, BLOCK_VALUES // (x[0].numel() * growth))):
            for rows in input_rows(layer, samples).to(self.basis.dtype).split(max(1, BLOCK_VALUES // width)):
                residual = outside(rows, self.basis)
                self.matrix += residual.T @ torch.randn(len(rows), width, device=rows.device)
                self._squares += torch.stack([residual.square().sum(), rows.square().sum()])

    @property
    def ratio(self) -> float:
        """u = ‖R‖/‖X‖, or 0 without any input."""
        residual, whole = self._squares.tolist()
        return math.sqrt(residual / whole) if whole else 0.0


@torch.no_grad()
def sketch_inputs(model: nn.Module, data: Shard, bases: Mapping[str, Tensor], factor: float) -> dict[str, Sketch]:
    """A sketch for each layer that has a basis, from one pass in evaluation mode."""
    layers = matrix_layers(model.eval())
    sketches = {name: Sketch(layers[name], basis, factor) for name, basis in bases.items()}
    with ExitStack() as hooks:
        for name, sketch in sketches.items():
            hooks.enter_context(layers[name].register_forward_pre_hook(sketch))
        for batch in data.in_order():
            model(batch.x)
    return sketches


def grown_basis(basis: np.ndarray, sketch: np.ndarray, ratio: float, threshold: float) -> np.ndarray:
    """Add the fewest left singular vectors whose share of Σσ² exceeds 1 − (1 − threshold)/ratio, if that is over 0."""
    if ratio <= 1 - threshold or not sketch.any():
        return basis
    left, values, _ = torch.linalg.svd(torch.tensor(sketch / np.abs(sketch).max()).float(), full_matrices=False)
    totals = values.double().square().cumsum(0)
    count = int((totals <= (1 - (1 - threshold) / ratio) * totals[-1]).sum()) + 1
    joined = torch.cat([torch.tensor(basis), left[:, :count]], 1)[:, : len(basis)]
    return torch.linalg.qr(joined.double()).Q.float().contiguous().numpy()


def projected_layer(
    name: str, old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray], basis: np.ndarray
) -> dict[str, np.ndarray]:
    """The layer's weight and bias after the part of the step from `old` to `new` that no input in `basis` notices."""
    keys = [key for key in (f"{name}.weight", f"{name}.bias") if key in old]
    steps = [torch.tensor(new[key] - old[key]).float().reshape(len(old[key]), -1) for key in keys]
    parts = outside(torch.cat(steps, 1), torch.tensor(basis)).split([step.shape[1] for step in steps], 1)
    return {
        key: (old[key] + part.numpy().reshape(old[key].shape)).astype(old[key].dtype)
        for key, part in zip(keys, parts, strict=True)
    }
