import torch
from official.cases._extended import digest, draw, filled, flat
from official.comparison import Comparison
from support import make_client, parcel
from torch import nn

from hero_flwr.carriers import Weights
from hero_flwr.methods.fedl2p.input_statistics import input_statistics
from hero_flwr.methods.fedl2p.meta_nets import MetaNets
from hero_flwr.models import Model

SOURCE = "royson/fedl2p@fe1944e src/"
CLIENT = SOURCE + "apps/clients/fedl2p_classification_client.py"
X, Y = 1 + 2 * draw(0, 12, 3), torch.tensor([0, 1, 2] * 4)
KEYS = {"method.inner_epochs": 3, "method.outer_epochs": 2, "method.meta_lr": 0.1, "method.base_meta_lr": 0.01}


def model_of(momentum):
    """At a momentum of 1, the first values of the running statistics play no part."""
    norms = [nn.BatchNorm1d(4, momentum=momentum) for _ in range(2)]
    for number, norm in enumerate(norms):
        norm.running_mean, norm.running_var = 0.5 * draw([1, number], 4), 0.5 + draw([2, number], 4).abs()
    layers = nn.Linear(3, 4), norms[0], nn.Tanh(), nn.Linear(4, 4), norms[1], nn.Tanh()
    return filled(Model(nn.Sequential(*layers), nn.Linear(4, 3), 4, 4), 0)


def meta_nets():
    meta = filled(MetaNets(model_of(1), 0), 1, 0.05)
    meta.base_lr.detach().fill_(0.1)
    meta.bn_net[-1].bias.detach().fill_(0.5)
    meta.lr_net[-1].bias.detach().fill_(1)
    return meta


def client_of(momentum, **keys):
    client = make_client("fedl2p", X, Y, classes=3, model=model_of(momentum), **KEYS | keys)
    client.receive(parcel(weights=Weights.of(client.model), meta=Weights.of(meta_nets())))
    return client


def statistics():
    client = client_of(1)
    found = input_statistics(client.model, client.shard)
    return [*found.divergences.tolist(), *digest(found.layers)]


def meta_update(momentum, **keys):
    client = client_of(momentum, **keys)
    client.meta_train(client.meta, client.shard[:8], client.shard[8:])
    return digest(flat(client.meta) - flat(meta_nets()))


COMPARISONS = [
    Comparison(
        "The statistics that the meta-nets read",
        SOURCE + "models/model_utils.py",
        official=[0.8825833, 5.881381, 0.7268934, 3.178733, 0.7630579, 3.203757],
        ours=statistics,
    ),
    Comparison(
        "The meta-nets' update after two steps, with a BatchNorm momentum of 1",
        CLIENT,
        official=[-0.03041633, 0.009525291, -0.01239669, 0.02995708],
        ours=lambda: meta_update(1),
        tolerance=1e-4,
    ),
    Comparison(
        "The same update by the direct gradient",
        CLIENT,
        official=[0.02473381, -0.01074263, 0.01145775, -0.01484689],
        ours=lambda: meta_update(1, **{"method.hypergradient": "direct"}),
        tolerance=1e-4,
        settings="method.hypergradient=direct",
    ),
    Comparison(
        "The update with the usual momentum of 0.1, after three steps of fine-tuning",
        CLIENT,
        official=[-0.008072142, 0.002756243, -0.004044417, 0.008544195],
        ours=lambda: meta_update(0.1),
        tolerance=1e-4,
        differs="Our running statistics start at the client's measured values. The official ones start at 0 and 1.",
        recorded=[-0.03089178, 0.009683841, -0.01258399, 0.0302816],
    ),
]
