"""Hooks through which a user's module takes float32 and gives one float32 tensor, whatever it works with inside."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.errors import InputError

HALVES = (torch.float16, torch.bfloat16)
_MAIN_KEYS = ("logits", "pooler_output", "last_hidden_state", "out")


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALVES else tensor


def main_output(output: Any) -> Tensor:
    """The first of a tuple. Of a dict, the entry that Hugging Face or torchvision would mean, or else the first."""
    if isinstance(output, Tensor):
        return at_least_float32(output)
    if isinstance(output, Mapping):
        output = [*(output.get(key) for key in _MAIN_KEYS), *(output[key] for key in output if key != "loss")]
    elif hasattr(output, "logits"):
        output = [output.logits]
    if isinstance(output, tuple | list) and (present := [item for item in output if item is not None]):
        return main_output(present[0])
    raise InputError(
        f"The model returns a {type(output).__name__} that holds no tensor. Return a tensor, or a tuple or dict that "
        "starts with one."
    )


@torch.no_grad()
def adapt(module: nn.Module, probe: Any) -> Tensor:
    """Add the hooks, and return the output for `probe`. A module that converts its own input is left to do so."""
    if isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
        return module.eval()(probe)
    if _give_main not in module._forward_hooks.values():
        module.register_forward_hook(_give_main)
    others = [parameter.dtype for parameter in module.parameters() if parameter.dtype in (*HALVES, torch.float64)]
    try:
        return module.eval()(probe)
    except (RuntimeError, ValueError):
        if not others:
            raise
    module.register_forward_pre_hook(partial(_take_as, others[0]))
    module.register_forward_hook(_give_float32)
    return module(probe)


def _give_main(_: nn.Module, __: Any, output: Any) -> Tensor:
    return main_output(output)


def _give_float32(_: nn.Module, __: Any, output: Tensor) -> Tensor:
    return output.float()


def _take_as(dtype: torch.dtype, _: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.to(dtype) if isinstance(x, Tensor) and x.is_floating_point() else x for x in arguments)
