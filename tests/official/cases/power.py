import numpy as np
import torch
from graph_support import OwnFeatures, graph_client, graph_strategy, inputs_of, node_shard
from official.cases._extended import digest, draw, flat, network
from official.comparison import Comparison
from support import fit, parcel

from hero_flwr.carriers import ClassRows, Reply, Weights

SOURCE = "zyl24/FCGL_POWER@d9b8b6a flcore/Ours.py"
FIRST = node_shard(draw(0, 120, 3).tolist(), [0, 1] * 60)
SECOND = node_shard(draw(1, 5, 3).tolist(), [2, 1, 2, 2, 1])
MEANS, LABELS = draw(2, 4, 3) * torch.tensor([1, 1, 0]), [0, 1, 1, 2]
"""As with Cora's rare words, one feature is 0 in every mean."""
COUNTS = [[[9, 2, 0], [0, 1, 5]], [[1, 7, 0], [0, 4, 2]]]
"""By client, task and class."""


def model_of(seed):
    return network(seed, OwnFeatures())


def after_first_task():
    """The local model is that of the seed 1, and the global one that of the seed 0."""
    state = {"local": model_of(1).state_dict()}
    client = graph_client("power", FIRST, classes=3, model=model_of(0), state=state, method__per_class=2)
    client.end_task(parcel(weights=Weights.of(model_of(0))))
    return client


def stored():
    client = after_first_task()
    return sorted(client.memory.samples(FIRST).x.features[:, 0].tolist())


def client_update():
    model, state = model_of(0), after_first_task().state
    client = graph_client("power", SECOND, classes=3, stage=1, model=model, state=state, train__epochs=3)
    fit(client, {"weights": Weights.of(model)})
    return digest(flat(model) - flat(model_of(0)))


def recovered_means():
    server, model = graph_strategy("power", inputs_of(SECOND, 3)), model_of(0)
    server._take_in(fit(graph_client("power", SECOND, classes=3, model=model), {"weights": Weights.of(model)}))
    return server.means.ravel().tolist()


def server_update(**keys):
    server = graph_strategy("power", inputs_of(SECOND, 3), **keys)
    server._context.stage, server._model = 1, model_of(0)
    server.means, server.labels = MEANS.numpy(), np.array(LABELS)
    server.counts = {
        k: {task: ClassRows.of([0, 1, 2], np.array(row)[:, None]) for task, row in enumerate(rows)}
        for k, rows in enumerate(COUNTS)
    }
    nothing = {"counts": ClassRows.empty(1), "gradients": ClassRows.empty(1)}
    server.aggregate([Reply(k, 6 + 4 * k, parcel(weights=Weights.of(model_of(k + 1)), **nothing)) for k in (0, 1)])
    server.weights.load_into(model := model_of(0))
    return digest(flat(model) - (6 * flat(model_of(1)) + 10 * flat(model_of(2))) / 16)


COMPARISONS = [
    Comparison(
        "The nodes that a client stores",
        "zyl24/FCGL_POWER@d9b8b6a utils.py",
        official=[0.1049001, 0.1257302, 0.5408456, 1.066325],
        ours=stored,
        settings="method.per_class=2",
    ),
    Comparison(
        "A client's update after three steps with stored nodes",
        SOURCE,
        official=[0.09753151, -0.3353391, 0.05524328, 0.02897699],
        ours=client_update,
    ),
    Comparison(
        "The class means that the server recovers",
        SOURCE,
        official=[-0.8885474, 0.2857665, 0.004858012, 0.03424347, 0.4770697, 0.4139173],
        ours=recovered_means,
        tolerance=1e-4,
        differs="Our closed form gives the means exactly. The official L-BFGS search stops near them.",
        recorded=[-1.019806, 0.371223, -0.01787238, 0.03425449, 0.4770528, 0.4139075],
    ),
    Comparison(
        "The server's transfer in the second task, without dropout",
        SOURCE,
        official=[0.1265099, 0.2069649, -0.1082495, -0.03568037],
        ours=lambda: server_update(method__server_weight_decay=5e-4),
        tolerance=1e-4,
        settings="method.server_weight_decay=0.0005",
    ),
    Comparison(
        "The same transfer by default",
        SOURCE,
        official=[0.1265099, 0.2069649, -0.1082495, -0.03568037],
        ours=server_update,
        tolerance=1e-4,
        differs="The official server's Adam has weight decay, which also moves the weights that no class mean reaches.",
        recorded=[0.1525229, 0.1976776, -0.04506796, -0.008968934],
    ),
]
