"""The halves of a data-free method after a first stage, on 8×8 images of four classes."""

import numpy as np
import torch
from support import ROOT, make_client, make_strategy

from hero_flwr.carriers import Parcel
from hero_flwr.config.reading import read
from hero_flwr.streams import Plan, Task

CONTRACT = ROOT / "tests" / "methods" / "contract"
SHAPE = (1, 8, 8)


def small(method, **keys):
    """The contract test's sizes."""
    anchors = {"method.anchors": str(CONTRACT / "lander_anchors.csv")} if method == "lander" else {}
    own = {key.replace("__", "."): value for key, value in keys.items()}
    return read(CONTRACT / f"{method}.yaml") | anchors | {"model.name": "cnn-bn", "model.feature_dim": 64} | own


def server(method, known=(0, 1), **keys):
    """A strategy whose clients have trained on `known`. Client 0 is now on the classes 2 and 3."""
    torch.manual_seed(0)
    strategy = make_strategy(method, classes=4, width=64, shape=SHAPE, **small(method, **keys))
    strategy._context.plan = Plan("0123", [], [Task((0, 1)), Task((2, 3))], [[1, 0]], [[[0]]] * 2)
    strategy.begin_stage()
    strategy.trained[list(known)] = True
    strategy.limits = np.array([[-1], [1]], np.float32)
    return strategy


def carriers_sent(method, known=(0, 1), **keys):
    """What client 0 is sent."""
    strategy = server(method, known, **keys)
    if known:
        strategy.end_stage()
    return dict(strategy.configure(0))


def pupil(method, carriers, task=(2, 3), seen=(0, 1, 2, 3), **keys):
    """A client that has received `carriers`."""
    x = np.random.default_rng(0).standard_normal((8, *SHAPE))
    client = make_client(method, x, np.resize(task, 8), classes=4, seen=list(seen), **small(method, **keys))
    client.task_classes = list(task)
    torch.manual_seed(0)
    client.receive(Parcel(carriers))
    return client


def whole(client):
    return client.shard.batch(torch.arange(len(client.shard)))


def moved(module):
    """Whether any parameter has a gradient that is not zero."""
    return any(parameter.grad is not None and parameter.grad.any() for parameter in module.parameters())


def deliveries(result, carrier):
    """The (stage, client) of every message that held `carrier`, and those in which a client trained."""
    down = result.traffic.query("direction == 'down' and phase == 'train'")
    sent = down.loc[down["carrier"] == carrier, ["stage", "client"]]
    return sorted(map(tuple, sent.values.tolist())), set(map(tuple, down[["stage", "client"]].values.tolist()))
