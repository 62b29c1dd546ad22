"""Inputs that are the same on every machine, and a way to tell a whole network in a few numbers."""

import numpy as np
import torch
from support import make_strategy, parcel
from torch import nn

from hero_flwr.carriers import Reply, Weights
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


def server_step(method, **keys):
    """How the server's model moves on the replies of three clients of unequal size."""
    server = make_strategy(method, classes=3, **keys)
    server._model, server.weights = network(0), Weights.of(network(0))
    server.aggregate([Reply(k, 10 * k, parcel(weights=Weights.of(network(k)))) for k in (1, 2, 3)])
    server.weights.load_into(model := network(0))
    return digest(flat(model) - flat(network(0)))
