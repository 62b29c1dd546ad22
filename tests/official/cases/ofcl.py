from unittest import mock

import numpy as np
import torch
from official.cases._extended import digest, draw, flat, network
from official.comparison import Comparison
from support import fit, make_client, make_strategy, parcel

from hero_flwr.carriers import Arrays, Reply, Weights
from hero_flwr.methods.ofcl.uncertainty import perturbed_logits

SOURCE = "MLO-lab/online-FCL@a3ebab8 utils/"
OLD_X, OLD_Y = draw(0, 8, 3), torch.tensor([0, 1] * 4)
X, Y = draw(1, 8, 3), torch.tensor([2, 3, 2, 2, 3, 2, 2, 2])
SIZES = [10, 20, 50]


class FixedNoise:
    """A sample's views do not depend on the samples beside it."""

    def normal(self, mean, deviation, shape):
        return deviation * draw(2, shape[0], 1, shape[2]).expand(shape).numpy()


def with_fixed_noise(*arguments):
    return perturbed_logits(*arguments[:-1], FixedNoise())


def second_task():
    """The memory is full of the first task, and one batch arrives."""
    keys = {"train.replay": 8, "train.batch_size": 8}
    client = make_client("ofcl", X, Y, classes=4, model=network(0, classes=4), **keys)
    client.task_classes = [2, 3]
    client.memory.replace(make_client("ofcl", OLD_X, OLD_Y).shard, np.arange(8))
    client.state.update(consumed=0, origins=np.full(8, -1))
    with mock.patch("hero_flwr.clients.ofcl.perturbed_logits", with_fixed_noise):
        fit(client, {"weights": Weights.of(network(1, classes=4)), "clock": Arrays.of(round=1, rounds=1)})
    return client


def kept():
    client = second_task()
    return sorted(client.memory.samples(client.shard).x[:, 0].tolist())


def aggregate(tasks):
    server = make_strategy("ofcl", classes=6)
    server.weights, server.aggregated = Weights.of(model := network(0)), True
    masks = [Arrays.of(mask=np.isin(np.arange(6), task)) for task in tasks]
    server.aggregate(
        [Reply(k, n, parcel(weights=Weights.of(network(k + 1)), classes=masks[k])) for k, n in enumerate(SIZES)]
    )
    server.weights.load_into(model)
    return digest(flat(model) - flat(network(0)))


COMPARISONS = [
    Comparison(
        "A client's update from blending and three steps with its memory",
        SOURCE + "cl_utils.py",
        official=[1.778626, -3.549293, 1.0311, 1.32482],
        ours=lambda: digest(flat(second_task().model) - flat(network(0, classes=4))),
    ),
    Comparison(
        "The samples that stay in the memory, with equal noise",
        SOURCE + "utils_memory.py",
        official=[-1.303157, -1.265422, -0.7819085, -0.7364541, -0.5369532, 0.1049001, 0.1257302, 1.304],
        ours=kept,
    ),
    Comparison(
        "The server's step when no two clients share a class",
        SOURCE + "train_utils.py",
        official=[0.9418396, -0.3233567, 1.686186, -0.7833184],
        ours=lambda: aggregate([(0, 1), (2, 3), (4, 5)]),
    ),
    Comparison(
        "The server's step when all clients share their classes",
        SOURCE + "train_utils.py",
        official=[0.524462, -0.372004, 1.417164, -0.3589968],
        ours=lambda: aggregate([(0, 1)] * 3),
        differs="We blend with the last global model once. The official code also blends within each shared class, "
        "which halves this step.",
        recorded=[1.048924, -0.744008, 2.834329, -0.7179936],
    ),
]
