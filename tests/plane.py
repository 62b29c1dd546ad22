"""Rounds of a method without an engine, on points in the plane."""

import numpy as np
import torch
from support import fit, linear_model, make_client, make_strategy

from hero_flwr.carriers import Parcel, Reply
from hero_flwr.config import EngineSettings
from hero_flwr.training.data import Batch
from hero_flwr.training.runtime import reproducible


def points(seed, labels=(0, 1), each=8):
    """A cluster for each label, on a circle."""
    y = np.repeat(labels, each)
    centres = 2 * np.stack([np.cos(2.0 * y), np.sin(2.0 * y)], 1)
    return (centres + 0.3 * np.random.default_rng(seed).standard_normal((len(y), 2))).astype(np.float32), y


def batch(x, y):
    return Batch(torch.tensor(x, dtype=torch.float32), torch.tensor(y), torch.arange(len(y)))


def constant_model(logits):
    """An identity extractor under a head that always gives `logits`."""
    model = linear_model(classes=len(logits))
    model.head.bias.data = torch.tensor(logits, dtype=torch.float32)
    return model


def filled(carrier, value):
    return type(carrier)({name: np.full_like(array, value) for name, array in carrier.arrays.items()})


class Federation:
    """A strategy and a client for each of `data`, a list of (x, y). `log` has the last round's messages."""

    def __init__(self, method, data, *, classes=2, width=16, **keys):
        self.method, self.data, self.classes = method, list(data), classes
        self.keys = {"model.feature_dim": width, "train.batch_size": 4, **keys}
        with reproducible(0, EngineSettings()):
            self.strategy = make_strategy(
                method, classes=classes, width=width, clients=len(self.data), exchange=self._exchange, **self.keys
            )
        self.states = [{} for _ in self.data]
        self.rounds, self.log = 0, {}

    def client(self, number):
        x, y = self.data[number]
        return make_client(
            self.method, x, y, classes=self.classes, state=self.states[number], round_number=self.rounds, **self.keys
        )

    def _exchange(self, name, requests):
        self.log = {}
        for number, carriers in requests.items():
            client = self.client(number)
            reply = fit(client, carriers, name)
            client.save_kept()
            for key, form in self.strategy.expected(name).items():
                reply[key].check_like(form)
            self.log[number] = (carriers, Reply(number, reply.examples, reply))
        return [reply for _, reply in self.log.values()]

    def run(self, rounds=1, clients=None):
        for _ in range(rounds):
            self.rounds = self.strategy._context.round = self.rounds + 1
            with reproducible(self.rounds, EngineSettings()):
                self.strategy.round(range(len(self.data)) if clients is None else clients)
        return self

    def download(self, number=0):
        return self.log[number][0]

    def upload(self, number=0):
        return self.log[number][1]

    def weights(self, number=0):
        return dict(self.client(number).model.state_dict())

    @torch.no_grad()
    def scores(self, number=0):
        """The client's predictions for its own points."""
        predictor = self.client(number).predictor(Parcel(self.strategy.evaluation_carriers(number)))
        return predictor.eval()(torch.tensor(self.data[number][0]))


def with_other_neighbour(method, **keys):
    """Two federations in which client 0 is the same and client 1 has its labels swapped."""
    x, y = points(1)
    return [Federation(method, [points(0), (x, labels)], **keys) for labels in (y, 1 - y)]
