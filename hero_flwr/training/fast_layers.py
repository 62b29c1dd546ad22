"""Layers that compute the same function in a form that suits the size of their map, on a CPU.

| Map | Form |
|---|---|
| The output is 1×1 | A matrix product over the live taps, those that meet more than padding |
| A 1×1 kernel on a small map | A matrix product over all positions |
| A depthwise kernel on a tiny map | A matrix for each channel, from input to output positions |
| Many channels, and up to four outputs | A matrix product for each tap, which skips the padding |
| Many channels on a small map, in a large batch | Products of the columns' Fourier transforms |
| Any other large map | torch's own, channels-last |

Feature pooling takes torch's own kernel, and a sensor model's features are one operation.
The forms hold only inside `fast_layers`. Outside it a model is the plain one, with its standard shapes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.models.base import FeaturePool, Model
from hero_flwr.training import runtime
from hero_flwr.training.fast_convolutions import convolution_by_taps, fourier_convolution, joins, tap_major
from hero_flwr.training.fast_sensors import sensor_features, sensor_layers

FEW_OUTPUTS = 4
WIDE = 32
FOURIER_ROWS = 16
FOURIER_SAMPLES = (32, 8)
"""The batch that repays transforming a kernel of up to 3×3, and a larger one."""
TINY_MAP = 16
LARGE_MAP = 64
"""The positions from which channels-last repays the reordering of the weights."""


@contextmanager
def fast_layers(modules: Sequence[nn.Module], crop: bool = True) -> Iterator[None]:
    """With `crop`, a kernel may be cut to its live taps or reordered: make optimizers inside, and load no weights."""
    with ExitStack() as stack:

        def swap(layer: nn.Module, name: str, form: Callable[..., Tensor]) -> None:
            vars(layer)[name] = form
            stack.callback(delattr, layer, name)

        layers = dict.fromkeys(layer for module in modules for layer in module.modules()) if runtime.is_fast() else ()
        models = [layer for layer in layers if isinstance(layer, Model) and may_round_anew(layer)]
        current = {layer for model in models for layer in model.modules()}
        for layer in layers:
            size = getattr(layer, "map_size", None)
            if size and isinstance(layer, nn.Conv2d) and layer.weight.is_cpu and "forward" not in vars(layer):
                taps = _live_taps(layer, size)
                if taps and crop:
                    stack.enter_context(_cropped(layer, taps))
                saves = layer in current and _is_wide(layer) and not taps
                if saves and crop and torch.is_grad_enabled() and _has_few_outputs(layer, size):
                    stack.enter_context(_reordered(layer.weight))
                many = partial(_fewer_products if saves else _many_outputs, layer)
                swap(layer, "forward", partial(_single_output, layer, size, taps) if taps else many)
            elif isinstance(layer, FeaturePool) and layer.shares.is_cpu and "forward" not in vars(layer):
                swap(layer, "forward", partial(functional.adaptive_avg_pool1d, output_size=layer.shares.shape[1]))
        for model in models:
            if "features" not in vars(model) and (parts := sensor_layers(model)):
                swap(model, "features", partial(_sensor_features, model, parts))
        yield


def may_round_anew(model: nn.Module) -> bool:
    """Whether the fast paths that runs of form 1 lacked apply. Those runs resume with the bits they began with."""
    return runtime.is_fast() and getattr(model, "form", 1) > 1


def _is_transformed(x: Tensor) -> bool:
    """Whether something acts on each of torch's operators, which a hand-written gradient would get past."""
    return (
        x.dtype not in (torch.float32, torch.float64)
        or torch.compiler.is_compiling()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
    )


def _sensor_features(model: Model, layers: Sequence[nn.Module], x: Tensor) -> Tensor:
    is_hooked = any(
        layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks
        for layer in layers
    )
    if is_hooked or _is_transformed(x) or not x.numel():
        return Model.features(model, x)
    return sensor_features(x, layers, model.width)


def _live_taps(layer: nn.Conv2d, size: tuple[int, int]) -> tuple[slice, ...] | None:
    """The rows and columns of the kernel that meet the map, if there is one output position."""
    axes = list(zip(size, layer.kernel_size, layer.stride, map(int, layer.padding), strict=True))
    if layer.groups > 1 and not _is_depthwise(layer):
        return None
    if any(side + 2 * padding - kernel >= stride or padding >= kernel for side, kernel, stride, padding in axes):
        return None
    return tuple(slice(padding, min(kernel, padding + side)) for side, kernel, _, padding in axes)


@contextmanager
def _cropped(layer: nn.Conv2d, taps: tuple[slice, ...]) -> Iterator[None]:
    """Swap the weight for its live taps.

    The other taps have no gradient, so an optimizer can only scale them all alike, by weight decay. One number with
    a gradient of zero stands in for them, and they are multiplied by it at the end.
    """
    whole = layer.weight
    live = whole.detach()[:, :, taps[0], taps[1]]
    if live.shape == whole.shape:
        yield
        return
    layer.weight = weight = nn.Parameter(live.contiguous(), whole.requires_grad)
    layer.unused_taps = scale = nn.Parameter(whole.new_ones(()), whole.requires_grad)
    if whole.requires_grad:
        weight.register_post_accumulate_grad_hook(lambda _: setattr(scale, "grad", torch.zeros_like(scale)))
    try:
        yield
    finally:
        del layer.unused_taps
        layer.weight = whole
        if scale != 1:
            whole.detach().mul_(scale.detach())
        if whole.requires_grad and torch.is_grad_enabled():
            live.copy_(weight.detach())


def _single_output(layer: nn.Conv2d, size: tuple[int, int], taps: tuple[slice, ...], x: Tensor) -> Tensor:
    if x.shape[2:] != size:
        raise RuntimeError(f"a convolution built for maps of {size} got {tuple(x.shape[2:])}. Set engine.fast=false")
    weight = layer.weight if hasattr(layer, "unused_taps") else layer.weight[:, :, taps[0], taps[1]]
    rows, columns = weight.shape[2:]
    window = x if (rows, columns) == size else x[:, :, :rows, :columns]
    if _is_depthwise(layer):
        return (window * weight[:, 0]).sum((2, 3), keepdim=True)
    return functional.linear(window.flatten(1), weight.flatten(1), layer.bias)[:, :, None, None]


def _has_few_outputs(layer: nn.Conv2d, size: Sequence[int]) -> bool:
    axes = zip(size, layer.kernel_size, layer.stride, map(int, layer.padding), strict=True)
    outputs = math.prod((side + 2 * padding - kernel) // stride + 1 for side, kernel, stride, padding in axes)
    return _is_wide(layer) and outputs <= FEW_OUTPUTS and math.prod(size) <= TINY_MAP


def _is_wide(layer: nn.Conv2d) -> bool:
    """Whether it is an ordinary square convolution, with channels enough for matrix products to repay their setup."""
    kernel, padding = layer.kernel_size[0], int(layer.padding[0])
    is_square = (layer.kernel_size, layer.padding) == ((kernel, kernel), (padding, padding))
    is_ordinary = layer.groups == 1 and layer.padding_mode == "zeros" and kernel > max(1, padding)
    return is_square and is_ordinary and layer.in_channels >= WIDE


@contextmanager
def _reordered(weight: Tensor) -> Iterator[None]:
    usual = weight.data
    weight.data = tap_major(usual)
    try:
        yield
    finally:
        weight.data, weight.grad = usual.copy_(weight.data), None


def _fewer_products(layer: nn.Conv2d, x: Tensor) -> Tensor:
    if x.numel() and not _is_transformed(x):
        if _has_few_outputs(layer, x.shape[2:]):
            return convolution_by_taps(x, layer.weight, layer.bias, layer.stride, layer.padding)
        fewest = FOURIER_SAMPLES[layer.kernel_size[0] > 3]
        if layer.stride == (1, 1) and x.shape[2] <= FOURIER_ROWS and len(x) >= fewest:
            return fourier_convolution(x, layer.weight, layer.bias, int(layer.padding[0]))
    return _many_outputs(layer, x)


def _many_outputs(layer: nn.Conv2d, x: Tensor) -> Tensor:
    positions = x.shape[2] * x.shape[3]
    if (layer.kernel_size, layer.padding, layer.groups) == ((1, 1), (0, 0), 1) and positions <= LARGE_MAP:
        rows = x[:, :, :: layer.stride[0], :: layer.stride[1]].permute(0, 2, 3, 1).contiguous()
        return functional.linear(rows, layer.weight.flatten(1), layer.bias).permute(0, 3, 1, 2)
    if _is_depthwise(layer) and positions <= TINY_MAP:
        joined = joins(tuple(x.shape[2:]), layer.kernel_size, layer.stride, layer.padding, x.dtype)
        matrices = (layer.weight.flatten(1) @ joined.flatten(1)).view(-1, positions, joined.shape[2:].numel())
        outputs = torch.bmm(x.flatten(2).transpose(0, 1).contiguous(), matrices)
        return outputs.transpose(0, 1).contiguous().unflatten(2, joined.shape[2:])
    layout = torch.channels_last if positions >= LARGE_MAP or layer.groups > 1 else torch.contiguous_format
    return nn.Conv2d.forward(layer, x.contiguous(memory_format=layout))


def _is_depthwise(layer: nn.Conv2d) -> bool:
    return layer.groups == layer.in_channels == layer.out_channels and layer.bias is None
