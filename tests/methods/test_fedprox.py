import numpy as np
import pytest
import torch
from plane import Federation, points
from support import fit, linear_model, make_client, parcel, same_state
from torch import nn

from hero_flwr.carriers import Weights
from hero_flwr.clients.base import Client


def anchored_at_zero(start, **keys):
    """A client whose only parameter starts at `start`, with a buffer that has drifted from the download."""
    model = nn.Module()
    model.w = nn.Parameter(torch.zeros(len(start)))
    model.register_buffer("statistic", torch.zeros(1))
    client = make_client("fedprox", [[0, 0]], [0], model=model, **keys)
    client.receive(parcel(weights=Weights.of(model)))
    model.w.data, model.statistic = torch.tensor(start), torch.ones(1)
    return client


@pytest.mark.parametrize(("mu", "expected"), [(1, 0.85), (0, 0.95)])
def test_one_step_on_paper(mu, expected, monkeypatch):
    monkeypatch.setattr(Client, "loss", lambda self, batch: 0.5 * self.model.w.sum())
    client = anchored_at_zero([1.0], method__mu=mu, train__lr=0.1, train__epochs=1)
    client.train()
    assert client.model.w.item() == pytest.approx(expected)


@pytest.mark.parametrize(("mu", "epochs", "expected"), [(1, 1, 0.5), (1, 2, 0.5), (0, 2, 0.75), (0.5, 30, 1 / 1.5)])
def test_the_anchor_holds_for_every_epoch(mu, epochs, expected, monkeypatch):
    monkeypatch.setattr(Client, "loss", lambda self, batch: (self.model.w - 1).square().sum() / 2)
    client = anchored_at_zero([0.0], method__mu=mu, train__lr=0.5, train__epochs=epochs)
    client.train()
    assert client.model.w.item() == pytest.approx(expected)


def test_the_norm_is_squared_and_leaves_out_buffers():
    assert anchored_at_zero([3.0, 4.0], method__mu=0.1).penalty().item() == pytest.approx(1.25)


def test_without_the_pull_it_is_fedavg():
    data = [points(0), points(1, each=3)]
    unpulled, plain = Federation("fedprox", data, method__mu=0).run(2), Federation("fedavg", data).run(2)
    assert same_state(unpulled.strategy.weights, plain.strategy.weights)


def test_the_pull_limits_drift():
    def drift(mu):
        client = make_client("fedprox", *points(0), model=linear_model(), method__mu=mu)
        sent = fit(client, {"weights": Weights.of(client.model)})["weights"]
        return sum(np.square(array).sum() for array in sent.arrays.values())

    assert 0 < drift(1) < drift(0)
