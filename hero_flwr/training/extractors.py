"""Extractors that train in bfloat16 or channels-last.

Weights keep their type and layout, and features leave an extractor as plain float32. So heads, losses, optimizers
and whatever a method does with them need not know.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.models import Model
from hero_flwr.training import runtime

_KNOWN = ("torch.nn.modules.", "torchvision.", "hero_flwr.")


def has_known_layers(module: nn.Module) -> bool:
    """Whether no code of a user's runs in it. That may view a map in torch's default layout, or count its calls."""
    return all(
        type(layer).__module__.startswith(_KNOWN) and "forward" not in vars(layer) and all(map(_is_ours, _hooks(layer)))
        for layer in module.modules()
    )


def _hooks(layer: nn.Module) -> list[Any]:
    kinds = (layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks)
    return [hook for hooks in kinds for hook in hooks.values()]


def _is_ours(hook: Any) -> bool:
    """The hooks that come with a model only convert its input and output. A method's hooks may collect."""
    return getattr(getattr(hook, "func", hook), "__module__", "").startswith("hero_flwr.models.")


@contextmanager
def tuned_extractors(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Apply the run's `engine.precision` and `engine.gpu_fast` to every model in `modules`."""
    tuning = runtime.tuning()
    layers = [layer for module in modules for layer in module.modules()] if tuning.bf16 or tuning.gpu_fast else []
    with ExitStack() as stack:
        for extractor in dict.fromkeys(layer.extractor for layer in layers if isinstance(layer, Model)):
            if tuning.gpu_fast and has_known_layers(extractor) and _has_convolutions(extractor):
                stack.enter_context(extractor.register_forward_pre_hook(_channels_last))
            if tuning.bf16 and all(p.dtype == torch.float32 for p in extractor.parameters()):
                stack.enter_context(_in_bfloat16(extractor))
        yield


def _has_convolutions(extractor: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in extractor.modules())


def _channels_last(_: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A convolution follows the layout of its input, and passes it on."""
    return tuple(
        x.contiguous(memory_format=torch.channels_last) if isinstance(x, Tensor) and x.ndim == 4 else x
        for x in arguments
    )


@contextmanager
def _in_bfloat16(extractor: nn.Module) -> Iterator[None]:
    def enter(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        tensors = (x for x in (*arguments, *extractor.parameters()) if isinstance(x, Tensor))
        kind = next(tensors, torch.empty(0)).device.type
        casting.enter_context(torch.autocast(kind, torch.bfloat16, cache_enabled=False))  # a CUDA graph must cast anew

    def leave(_: nn.Module, __: Any, features: Any) -> Any:
        casting.close()
        return features.float() if isinstance(features, Tensor) else None

    with (
        ExitStack() as casting,
        extractor.register_forward_pre_hook(enter),
        extractor.register_forward_hook(leave, always_call=True),
    ):
        yield
