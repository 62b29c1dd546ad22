"""Inputs that are the same on every machine, and a way to tell a whole network in a few numbers."""

import numpy as np
import torch
from torch import nn

from hero_flwr.models import Model
from hero_flwr.training.data import Batch


def draw(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape), dtype=torch.float32)


def filled(module, seed, scale=0.5):
    for number, parameter in enumerate(module.parameters()):
        parameter.detach().copy_(scale * draw([seed, number], *parameter.shape))
    return module


def flat(*modules):
    return torch.cat([parameter.detach().flatten() for module in modules for parameter in module.parameters()])


def digest(values):
    """The inner products with four fixed random directions, to each of which every entry contributes."""
    values = torch.as_tensor(values).detach().flatten().double()
    return (draw(99, 4, len(values)).double() @ values).tolist()


def network(seed, *first, inputs=3, classes=3):
    """The layers `first`, a hidden layer of four features, and a linear head."""
    return filled(Model(nn.Sequential(*first, nn.Linear(inputs, 4), nn.Tanh()), nn.Linear(4, classes), 4, 4), seed)


def batch(x, y):
    return Batch(x, y, torch.arange(len(y)))
