"""Contexts that switch off the kernels through which torch cannot take a gradient that a method needs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Fused attention and cuDNN's recurrent layers have no second derivative."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cudnn.enabled = enabled


@contextmanager
def differentiable_in_evaluation(model: nn.Module) -> Iterator[None]:
    """cuDNN's recurrent layers have no gradient in evaluation mode, so a model with any does without cuDNN."""
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = before and not any(isinstance(layer, nn.RNNBase) for layer in model.modules())
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before
