"""The inputs on which the servers' generators are compared: a teacher with two BatchNorm layers, and fixed images."""

import numpy as np
import torch
from official.cases._core import linear, values
from support import make_strategy
from torch import nn

from hero_flwr.models import Model

SHAPE, LABELS = (3, 6, 6), torch.tensor([0, 1, 2, 3, 0, 1])
THREE_ROUNDS = "The generator's loss on given images, in three rounds with a student"


def teacher():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 5, 4), nn.BatchNorm2d(5), nn.Flatten()]
    extractor = nn.Sequential(*layers)
    for seed, (name, tensor) in enumerate(extractor.state_dict().items(), 70):
        if tensor.is_floating_point():
            tensor.copy_(values(seed, *tensor.shape) / 2 + name.endswith("running_var"))
    return Model(extractor, linear(90, 5, 4), 5, 5).requires_grad_(False).eval()


def student():
    """It agrees with the teacher on some images only."""
    model = teacher()
    model.head.weight += values(92, 4, 5)
    return model


def images(number):
    return (values(100 + number, len(LABELS), *SHAPE) + 1) / 2


def losses(method, prepare=lambda strategy: None):
    strategy = make_strategy(method, classes=4, width=5, shape=SHAPE, method__generator_width=4)
    strategy.trained[:], strategy.limits = True, np.array([[-1] * 3, [1] * 3], np.float32)
    strategy.frozen_teacher = teacher
    prepare(strategy)
    synthesis, found = strategy.synthesis(), []
    synthesis.student, synthesis.losses = student(), [0] * 30  # the warm-up is over
    for number in range(3):
        loss, synthesis._earlier = synthesis.generator_loss(images(number), LABELS)
        found.append(loss.item())
    return found
