"""A sensor model's features as one operation, for `fast_layers`.

These networks are so small that calling torch's operators costs more than their arithmetic. Here a convolution is one
matrix product over its windows, NumPy does what lies between the products, and the gradient is written out, so that
autograd has a single node. A signal is [samples, places on the body, time, channels], in which a window is contiguous.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.models.base import FeaturePool, Model
from hero_flwr.models.sensors import SensorNetwork

Bags = tuple[Tensor, Tensor, Tensor | None]
"""A sparse matrix as `embedding_bag` takes it: the columns, where each row starts, and the values unless all are 1."""


def sensor_layers(model: Model) -> list[nn.Module]:
    """The pool, the extractor and the extractor's layers, if they are on the CPU and as `harcnn` builds them."""
    network = model.extractor
    if type(model) is not Model or type(network) is not SensorNetwork or not network.is_as_built():
        return []
    is_plain = type(model.pool) is (nn.Identity if model.native == model.width else FeaturePool)
    return [model.pool, network, *network] if is_plain and next(network.parameters()).is_cpu else []


def sensor_features(x: Tensor, layers: Sequence[Any], width: int) -> Tensor:
    """What `Model.features` gives for the model that has these `sensor_layers`."""
    parameters = [tensor for layer in layers[2:-1:3] for tensor in (layer.weight, layer.bias)]
    x = x.unsqueeze(2) if x.ndim == 3 else x
    return _Features.apply(x, layers[2].stride[1], width, *parameters)


class _Block(NamedTuple):
    """What the gradient needs of a convolution, the pooling of its outputs in pairs, and the ReLU."""

    windows: Tensor
    matrix: Tensor
    passes: np.ndarray
    """[2, pairs, channels]: whether the earlier, or the later, of a pair reached the output."""
    sizes: tuple[int, int, int, int, int]


class _Features(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")
    def forward(context: Any, x: Tensor, stride: int, width: int, *parameters: Tensor) -> Tensor:
        context.stride, context.width, context.blocks = stride, width, []
        context.save_for_backward(x, *parameters)
        step = (2 * stride) ** (len(parameters) // 2)  # no other place on the body reaches the output
        signal = np.ascontiguousarray(x.numpy()[:, :, ::step].transpose(0, 2, 3, 1))
        samples, places, time, channels = signal.shape
        rows = samples * places
        for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
            kernel = weight.shape[3]
            pairs, span, tick = ((time - kernel) // stride + 1) // 2, kernel * channels, channels * signal.itemsize
            strides = (stride * tick, time * tick, 2 * stride * tick, signal.itemsize)
            windows = _matrix(np.ndarray((2, rows, pairs, span), signal.dtype, signal, 0, strides), span)
            matrix = _matrix(weight.numpy().T, weight.shape[0])
            earlier, later = both = torch.addmm(bias, windows, matrix).numpy().reshape(2, rows * pairs, -1)
            signal = np.maximum(earlier, later)
            np.maximum(signal, np.zeros(signal.shape, signal.dtype), out=signal)  # faster than against a scalar
            if any(context.needs_input_grad):
                passes, alive = np.empty(both.shape, bool), signal > 0
                np.logical_and(later > earlier, alive, out=passes[1])  # of equals, pooling takes the first
                np.not_equal(alive, passes[1], out=passes[0])
                context.blocks.append(_Block(windows, matrix, passes, (rows, time, pairs, kernel, stride)))
            time, channels = pairs, signal.shape[1]
        pooling, context.spreading = _pooling(places * time, channels, width, x.dtype)
        return _matrix(_times(pooling, _matrix(signal.reshape(samples, -1).T, samples)).T, width)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, *parameters = context.saved_tensors
        if torch.is_grad_enabled() or context.needs_input_grad[0]:
            return _by_autograd(context, gradient, x, parameters)
        results: list[Tensor] = []
        slope = _times(context.spreading, _matrix(gradient.numpy().T, len(x))).T
        for windows, matrix, passes, sizes in reversed(context.blocks):
            channels, kernel = passes.shape[2], sizes[3]
            slope = (slope.reshape(-1, channels) * passes).reshape(-1, channels)
            slopes = torch.from_numpy(slope)
            taps = torch.mm(windows.t(), slopes).numpy().reshape(kernel, 1, -1, channels)
            results += map(torch.from_numpy, (np.einsum("pc->c", slope), taps.T.copy()))
            if len(results) < len(parameters):
                slope = _times(_overlaps(*sizes), torch.mm(slopes, matrix.t()).view(-1, taps.shape[2]))
        return None, None, None, *reversed(results)


def _by_autograd(context: Any, gradient: Tensor, x: Tensor, parameters: list[Tensor]) -> tuple[Tensor | None, ...]:
    """For a second derivative, or one by the input, the plain layers run again."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        x, *parameters = (tensor.view_as(tensor) for tensor in (x, *parameters))  # x may depend on the parameters
        signal = x
        for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
            signal = torch.max_pool2d(torch.conv2d(signal, weight, bias, context.stride), (1, 2), 2).relu()
        features = torch.adaptive_avg_pool1d(signal.flatten(1), context.width)
    given: list[Any] = [x, None, None, *parameters]
    wanted = [tensor for tensor, needed in zip(given, context.needs_input_grad, strict=True) if needed]
    found = iter(torch.autograd.grad(features, wanted, gradient, create_graph=again))
    return tuple(next(found) if needed else None for needed in context.needs_input_grad)


def _matrix(values: np.ndarray, columns: int) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values).reshape(-1, columns))


def _times(bags: Bags, matrix: Tensor) -> np.ndarray:
    return torch.embedding_bag(matrix, bags[0], bags[1], per_sample_weights=bags[2])[0].numpy()


def _bags(rows: Tensor, columns: Tensor, values: Tensor | None, height: int) -> Bags:
    order, counts = rows.argsort(stable=True), rows.bincount(minlength=height)
    return columns[order], counts.cumsum(0) - counts, None if values is None else values[order]


@lru_cache(maxsize=64)
def _overlaps(rows: int, time: int, pairs: int, kernel: int, stride: int) -> Bags:
    """From the taps of all windows to the positions of the signal that they cover."""
    half, row, pair, tap = torch.meshgrid(*map(torch.arange, (2, rows, pairs, kernel)), indexing="ij")
    positions = (row * time + (2 * pair + half) * stride + tap).flatten()
    return _bags(positions, torch.arange(len(positions)), None, rows * time)


@lru_cache(maxsize=64)
def _pooling(positions: int, channels: int, width: int, dtype: torch.dtype) -> tuple[Bags, Bags]:
    """From the last signal to the pooled features, and its transpose."""
    pool = FeaturePool(positions * channels, width)
    inside = pool.shares > 0
    outputs, inputs = inside.nonzero()[:, 1], pool.taps[inside.flatten()]
    inputs = inputs % positions * channels + inputs // positions
    shares = 1 / inside.sum(0).to(dtype)[outputs]
    return _bags(outputs, inputs, shares, width), _bags(inputs, outputs, shares, positions * channels)
