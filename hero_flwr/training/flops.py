"""The floating-point operations of matrix products, convolutions and attention, forward and backward."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


class FlopCount(TorchDispatchMode):
    """By torch's formulas. Its own counter also follows modules, which fails under `torch.autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if formula := flop_registry.get(getattr(function, "overloadpacket", None)):
            self.total += int(formula(*args, **(kwargs or {}), out_val=result))
        return result


@contextmanager
def counting() -> Iterator[FlopCount]:
    """Fused kernels for attention and recurrent layers have no formula, so they are off meanwhile."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*TF32")
        with (
            torch.backends.mkldnn.flags(enabled=False),
            torch.backends.cudnn.flags(enabled=False),
            sdpa_kernel(SDPBackend.MATH),
            FlopCount() as count,
        ):
            yield count
