"""Convolutions that compute the same function in a form that suits the size of their map, on a CPU.

| Map | Form |
|---|---|
| The output is 1×1 | A matrix product over the live taps, those that meet more than padding |
| A 1×1 kernel on a small map | A matrix product over all positions |
| A depthwise kernel on a tiny map | A matrix for each channel, from input to output positions |
| Any other large map | torch's own, channels-last |

Feature pooling takes torch's own kernel.
The forms hold only inside `fast_layers`. Outside it a model is the plain one, with its standard shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.models.base import FeaturePool, Model
from hero_flwr.training import runtime
from hero_flwr.training.fast_fourier import fourier_convolution
from hero_flwr.training.fast_sensors import sensor_features, sensor_layers

FEW_OUTPUTS = 4
LAYOUT = torch.channels_last
FOURIER_CHANNELS = 32
FOURIER_SAMPLES = 32
FOURIER_SIDE = 16
TINY_MAP = 16
LARGE_MAP = 64
"""The positions from which channels-last repays the reordering of the weights."""


@contextmanager
def fast_layers(modules: Sequence[nn.Module], crop: bool = True) -> Iterator[None]:
    """With `crop`, a parameter may be swapped for its live taps, so make optimizers inside and load no weights."""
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
                many = partial(_fewer_products if layer in current else _many_outputs, layer)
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


def _fewer_products(layer: nn.Conv2d, x: Tensor) -> Tensor:
    samples, channels, height, width = x.shape
    (kernel, other), padding = layer.kernel_size, int(layer.padding[0])
    is_usual = kernel == other > max(1, padding) and layer.padding[1] == padding and layer.groups == 1
    if not is_usual or channels < FOURIER_CHANNELS or not samples or _is_transformed(x):
        return _many_outputs(layer, x)
    if layer.stride == (1, 1) and height <= FOURIER_SIDE and samples >= (8 if kernel > 3 else FOURIER_SAMPLES):
        return fourier_convolution(x, layer.weight, layer.bias, padding)
    if height * width <= TINY_MAP:
        joins = _joins((height, width), layer.kernel_size, layer.stride, layer.padding, x.dtype)
        if joins.shape[2:].numel() <= FEW_OUTPUTS:
            windows = x.reshape(samples * channels, -1) @ joins.flatten(2).permute(2, 1, 0).contiguous()
            rows = functional.linear(windows.view(-1, channels * kernel**2), layer.weight.flatten(1), layer.bias)
            return rows.view(*joins.shape[2:], samples, -1).permute(2, 3, 0, 1).contiguous(memory_format=LAYOUT)
    return _many_outputs(layer, x)


def _many_outputs(layer: nn.Conv2d, x: Tensor) -> Tensor:
    positions = x.shape[2] * x.shape[3]
    if (layer.kernel_size, layer.padding, layer.groups) == ((1, 1), (0, 0), 1) and positions <= LARGE_MAP:
        rows = x[:, :, :: layer.stride[0], :: layer.stride[1]].permute(0, 2, 3, 1).contiguous()
        return functional.linear(rows, layer.weight.flatten(1), layer.bias).permute(0, 3, 1, 2)
    if _is_depthwise(layer) and positions <= TINY_MAP:
        joins = _joins(tuple(x.shape[2:]), layer.kernel_size, layer.stride, layer.padding, x.dtype)
        matrices = (layer.weight.flatten(1) @ joins.flatten(1)).view(-1, positions, joins.shape[2:].numel())
        outputs = torch.bmm(x.flatten(2).transpose(0, 1).contiguous(), matrices)
        return outputs.transpose(0, 1).contiguous().unflatten(2, joins.shape[2:])
    layout = torch.channels_last if positions >= LARGE_MAP or layer.groups > 1 else torch.contiguous_format
    return nn.Conv2d.forward(layer, x.contiguous(memory_format=layout))


def _is_depthwise(layer: nn.Conv2d) -> bool:
    return layer.groups == layer.in_channels == layer.out_channels and layer.bias is None


@cache
def _joins(size: tuple[int, int], kernel: tuple[int, int], stride: Any, padding: Any, dtype: torch.dtype) -> Tensor:
    """[tap, input position, output row, output column]: 1 where the tap joins the two positions."""
    impulses, taps = (torch.eye(h * w, dtype=dtype).view(-1, 1, h, w) for h, w in (size, kernel))
    return functional.conv2d(impulses, taps, None, stride, padding).transpose(0, 1).contiguous()
