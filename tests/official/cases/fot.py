from unittest import mock

import numpy as np
import torch
from official.cases._extended import digest, draw, filled, flat
from official.comparison import Comparison
from support import fit, make_client, make_strategy, parcel
from torch import nn

from hero_flwr.carriers import Arrays, Reply, Weights
from hero_flwr.models import Model

SOURCE = "duygunuryldz/Federated_Orthogonal_Training@f343e36 "
SERVER = SOURCE + "FedML/fedml_api/distributed/fedavg_seq_cont/FedAVGAggregator.py"
X = draw(0, 6, 2, 5, 5)
LAYERS = ["extractor.0", "extractor.2", "extractor.4", "extractor.7", "head"]
SIZES, RATIOS = [10, 30], [0.9, 0.5]


def model_of(seed):
    """Three convolutions and two dense layers, as in the official AlexNet."""
    layers = [layer for _ in range(3) for layer in (nn.Conv2d(2, 2, 2, bias=False), nn.Tanh())]
    extractor = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 8, bias=False), nn.Tanh())
    return filled(Model(extractor, nn.Linear(8, 2, bias=False), 8, 8), seed)


def bases():
    return {name: torch.linalg.qr(draw([1, n], 8, 2)).Q.contiguous().numpy() for n, name in enumerate(LAYERS)}


def sketches(client):
    """Outside the bases, and with singular values that fall off."""
    found = {}
    for number, (name, basis) in enumerate(bases().items()):
        rows = draw([2, client, number], 8, 8).numpy() * 0.7 ** np.arange(8, dtype="f4")[:, None]
        found[name] = rows - basis @ basis.T @ rows
    return found


def noise(rows, columns, device=None):
    return draw(3, rows, columns)


def upload():
    client = make_client("fot", X, [0, 1] * 3, model=model_of(0))
    with mock.patch("torch.randn", noise):
        reply = fit(client, {"weights": Weights.of(client.model), "bases": Arrays(bases())}, "sketch")
    convolutions = np.stack([reply["sketches"][name] for name in LAYERS[:3]])
    return digest(convolutions), [float(reply["ratios"][name]) for name in LAYERS]


def server_of():
    server = make_strategy("fot")
    server.weights, server.bases = Weights.of(model_of(0)), Arrays(bases())
    server._shapes = dict.fromkeys(LAYERS, (8, 8))
    return server


def projected_step():
    server = server_of()
    server.aggregate([Reply(k, n, parcel(weights=Weights.of(model_of(k + 1)))) for k, n in enumerate(SIZES)])
    server.weights.load_into(model := model_of(0))
    return digest(flat(model) - flat(model_of(0)))


def grown(ratios):
    server = server_of()
    shares = [Arrays({name: np.array(ratio, "f4") for name in LAYERS}) for ratio in ratios]
    server.grow([Reply(k, n, parcel(sketches=Arrays(sketches(k)), ratios=shares[k])) for k, n in enumerate(SIZES)])
    return list(server.bases.arrays.values())


COMPARISONS = [
    Comparison(
        "A client's sketches of three convolutions, with equal noise",
        SOURCE + "trainer/cifar_trainer.py",
        official=[-65.39411, -44.73695, -135.0492, 110.4059],
        ours=lambda: upload()[0],
    ),
    Comparison(
        "The share of each layer's inputs that lies outside its basis",
        SOURCE + "trainer/cifar_trainer.py",
        official=[0.855094, 0.8740456, 0.8707407, 0.7172314, 0.9491569],
        ours=lambda: upload()[1],
    ),
    Comparison(
        "The server's projected step, without biases",
        SERVER,
        official=[11.34574, 8.624501, 5.115619, 8.45546],
        ours=projected_step,
    ),
    Comparison(
        "The subspaces after they have grown",
        SERVER,
        official=[-3.250781, 1.203459, 1.837605, -2.94622],
        ours=lambda: digest(np.stack([basis @ basis.T for basis in grown(RATIOS)])),
        tolerance=1e-4,
    ),
    Comparison(
        "The sizes of bases that already covered the inputs",
        SERVER,
        official=[3, 3, 3, 3, 3],
        ours=lambda: [basis.shape[1] for basis in grown([0.1, 0.1])],
        differs="Such a basis does not grow here. The official code always adds a vector.",
        recorded=[2, 2, 2, 2, 2],
    ),
]
