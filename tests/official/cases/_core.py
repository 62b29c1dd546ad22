"""The inputs on which HERO-Core's methods are compared: a small network in the last of three tasks of two classes."""

import numpy as np
import torch
from support import make_client, make_strategy, parcel
from torch import nn

from hero_flwr.carriers import Arrays, Reply, Weights
from hero_flwr.models import Model
from hero_flwr.training.data import Batch

TASKS, WIDTH, SHAPE = [[0, 1], [2, 3], [4, 5]], 5, (1, 4, 4)
LABELS = [[0, 1, 1], [2, 3], [4, 5, 5, 4]]
COUNTS = [1, 4, 25]
PLAIN_MEAN = "The server's mean of three clients with 1, 4 and 25 samples"
STEP = "The change of the biases in a client's step"
SYNTHETIC_STEP = f"{STEP}, with synthetic images of old classes"
BY_SAMPLES = "By default, clients are weighted by their samples."
MEAN_BY_SAMPLES = [-0.4763629, 0.000370501, -0.1858943]


def values(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).uniform(-1, 1, shape), dtype=torch.float32)


def linear(seed, inputs, outputs):
    layer = nn.Linear(inputs, outputs)
    layer.load_state_dict({"weight": values(seed, outputs, inputs), "bias": values(seed + 1, outputs)})
    return layer


def network(seed=10):
    return Model(nn.Sequential(nn.Flatten(), linear(seed, 16, WIDTH), nn.Tanh()), linear(seed + 2, WIDTH, 6), 5, 5)


def teacher():
    return network(20)


def samples(task):
    return values(task, len(LABELS[task]), *SHAPE), torch.tensor(LABELS[task])


def pool():
    """Synthetic images as bytes, which stand for inputs from −1 to 1."""
    return ((values(5, 4, *SHAPE) + 1) * 127.5).to(torch.uint8)


def client_on(method, task, state=None, **keys):
    x, y = samples(task)
    seen, keys = list(range(2 * task + 2)), {"train.epochs": 1, **keys}
    client = make_client(method, x, y, classes=6, seen=seen, model=network(), state=state, **keys)
    client.stage, client.task_classes = task, TASKS[task]
    return client


def with_teacher(**more):
    known = Arrays.of(mask=np.arange(6) < 4)
    return parcel(weights=Weights.of(network()), teacher=Weights.of(teacher()), known=known, **more)


def with_pool(**more):
    return with_teacher(pool=Arrays.of(images=pool(), limits=np.array([[-1], [1]], np.float32)), **more)


def with_exemplars(method, **keys):
    """A client of GLFC or LGA that has kept all samples of the first two tasks."""
    state = {}
    for task in (0, 1):
        client_on(method, task, state, **keys).end_task(parcel(weights=Weights.of(network())))
    client = client_on(method, 2, state, **keys)
    client.receive(with_teacher(encoder=Arrays.of(seed=np.int64(0))))
    return client


def whole_batch(client):
    data = client.training_data()
    return Batch(data.x, data.y, torch.arange(len(data)))


def loss(client):
    return [client.loss(whole_batch(client)).item()]


def change(model):
    """Of two biases of the extractor, and of all of the head's."""
    now, before = (torch.cat([m.extractor[1].bias[:2], m.head.bias]).detach() for m in (model, network()))
    return (now - before).tolist()


def step(client):
    client.train()
    return change(client.model)


def uploads():
    return [values(30 + client, 3) for client in range(3)]


def mean(method, prepare=lambda strategy: None, **keys):
    """The head's biases after the server's `aggregate`."""
    strategy = make_strategy(method, classes=3, clients=3, shape=SHAPE, **keys)
    prepare(strategy)
    forms = dict(strategy.expected("train"))
    models = [Weights(strategy.weights.arrays | {"head.bias": bias.numpy()}) for bias in uploads()]
    strategy.aggregate([Reply(k, COUNTS[k], forms | {"weights": models[k]}) for k in range(3)])
    return strategy.weights["head.bias"].tolist()
