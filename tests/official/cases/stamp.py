import torch
from official.cases._extended import digest, draw, flat, network, server_step
from official.comparison import Comparison
from support import fit, make_client

from hero_flwr.carriers import Weights

SOURCE = "chickbong221/FCL@f2dc209 system/flcore/"
TASKS = [(draw(task, 6, 3), torch.tensor([2 * task, 2 * task + 1] * 3)) for task in range(3)]


def client_update(**keys):
    """The coresets hold all of the two earlier tasks."""
    client = make_client("stamp", *TASKS[2], classes=6, model=network(0, classes=6), train__epochs=3, **keys)
    client.coresets = lambda: [make_client("stamp", *task).shard for task in TASKS[:2]]
    fit(client, {"weights": Weights.of(client.model)})
    return digest(flat(client.model) - flat(network(0, classes=6)))


COMPARISONS = [
    Comparison(
        "A client's update in its third task, with all earlier samples in its coresets",
        SOURCE + "clients/clientstgm.py",
        official=[0.05952122, -0.3037901, -0.6694349, -0.3933821],
        ours=lambda: client_update(method__client_lr=2),
        settings="method.client_lr=2",
    ),
    Comparison(
        "The same update by default",
        SOURCE + "clients/clientstgm.py",
        official=[0.05952122, -0.3037901, -0.6694349, -0.3933821],
        ours=client_update,
        differs="The authors' code doubles a client's step.",
        recorded=[0.02976068, -0.151895, -0.3347173, -0.196691],
    ),
    Comparison(
        "The server's step from three clients",
        SOURCE + "servers/serverstgm.py",
        official=[2.420497, -0.7198128, 3.449922, -1.930451],
        ours=lambda: server_step("stamp"),
    ),
]
