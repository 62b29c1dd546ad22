"""A federation of two small clients, for the comparisons with HtFLlib, PFLlib and the code that is built on them.

The clients differ in size and share one class. Batches come in order, and a model is summed up by its logits for one
further sample, on which every weight has an effect.
"""

from unittest.mock import patch

import numpy as np
import torch
from support import fit, make_client, make_strategy
from torch import nn

from hero_flwr.carriers import Reply
from hero_flwr.models import Model

INPUTS, WIDTH, CLASSES = 6, 8, 4
TRAIN = {"train.epochs": 2, "train.batch_size": 8, "train.lr": 0.1, "train.shuffle": False}


def htfllib(*files, commit="e959261"):
    return f"TsingZ0/HtFLlib@{commit} {', '.join(files)}"


def pfllib(*files):
    return f"TsingZ0/PFLlib@d832e76 {', '.join(files)}"


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape), dtype=torch.float32)


def filled(module, seed):
    with torch.no_grad():
        for n, parameter in enumerate(module.parameters()):
            parameter.copy_(normal([seed, n], *parameter.shape) / 2)
    return module


def network(seed, width=WIDTH):
    extractor = nn.Sequential(nn.Flatten(), nn.Linear(INPUTS, width), nn.Tanh())
    return filled(Model(extractor, nn.Linear(width, CLASSES), width, width), seed)


def samples(seed, classes, count):
    y = torch.tensor(np.random.default_rng(seed).choice(classes, count))
    return normal(seed + 1, count, INPUTS) + normal(0, CLASSES, INPUTS)[y], y


SHARDS = [samples(10, [0, 1], 16), samples(20, [1, 2, 3], 32)]
PROBE = normal(30, 1, INPUTS)


def flat(*values):
    return [float(number) for value in values for number in torch.as_tensor(value).detach().flatten()]


def logits(*models):
    return flat(*(model.eval()(PROBE) for model in models))


class Federation:
    """The method's own strategy and clients. Client k starts from `network(seeds[k])`, and the server from client 0's.

    The auxiliary model is `network(3)`.
    """

    def __init__(self, method, seeds=(1, 2), shards=SHARDS, **keys):
        self.method, self.seeds, self.shards, self.keys = method, seeds, shards, TRAIN | keys
        self.states, self.replies = [{}, {}], []
        with self.building("strategies", 0):
            shape = tuple(shards[0][0].shape[1:])
            self.server = make_strategy(
                method, classes=CLASSES, width=WIDTH, shape=shape, exchange=self.exchange, **self.keys
            )

    def building(self, half, client):
        def build(spec, inputs, seed, role="model"):
            return network(self.seeds[client] if role == "model" else 3)

        return patch(f"hero_flwr.{half}.base.build", build)

    def client(self, k, shard=None):
        client = make_client(self.method, *shard or self.shards[k], classes=CLASSES, state=self.states[k], **self.keys)
        with self.building("clients", k):
            assert client.model
        return client

    def exchange(self, name, requests):
        self.replies = []
        for k, carriers in requests.items():
            client = self.client(k)
            with self.building("clients", k):
                reply = fit(client, carriers, name)
            client.save_kept()
            self.replies.append(Reply(k, reply.examples, reply))
        return self.replies

    def run(self, rounds, clients=(0, 1)):
        for _ in range(rounds):
            self.server.round(clients)
            self.server._context.round += 1
        return self

    def predictor(self, k):
        with self.building("clients", k):
            return self.client(k).predictor(self.server.evaluation_carriers(k))

    def scored(self, clients=(0, 1)):
        return logits(*map(self.predictor, clients))

    def trained(self):
        return logits(self.client(0).model, self.client(1).model)

    def shared(self, name):
        """The logits of the whole model that the server sends as `name`."""
        model = network(0)
        self.server.configure(0)[name].load_into(model)
        return logits(model)


def after_a_task(method, **keys):
    """A federation whose clients have each finished a task of 16 other samples."""
    federation = Federation(method, (1, 1), **keys)
    for k in (0, 1):
        federation.client(k, finished_task(k)).end_task(federation.server.evaluation_carriers(k))
    return federation


def finished_task(client):
    return samples(40 + 10 * client, [[2, 3], [0]][client], 16)
