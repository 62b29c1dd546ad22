"""Modules that a method adds beside a client's model."""

import torch
from torch import nn


def seeded_linear(inputs: int, outputs: int, seed: int, bias: bool = True) -> nn.Linear:
    """A layer whose first weights depend on `seed` alone, whichever message builds it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return nn.Linear(inputs, outputs, bias)
