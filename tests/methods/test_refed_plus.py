import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, parcel
from torch import nn
from torch.nn.functional import cross_entropy

from hero_flwr.carriers import Weights
from hero_flwr.clients import refed_plus
from hero_flwr.training import sample_gradients
from hero_flwr.training.data import Shard
from hero_flwr.training.sample_gradients import squared_gradient_norms


def cached(x, y, weights=None, state=None, **keys):
    """The first feature of the samples that a client keeps of (x, y)."""
    client = make_client("refed_plus", x, y, model=linear_model(), state=state, **{"train.replay": 1, **keys})
    client.end_task(parcel(weights=weights or Weights.of(linear_model())))
    return sorted(client.memory.samples(client.shard).x[:, 0].tolist())


def script_norms(monkeypatch, *steps):
    given = iter(steps)
    monkeypatch.setattr(refed_plus, "squared_gradient_norms", lambda *_: np.array(next(given), float))


@pytest.mark.parametrize(("lam", "pull"), [(0.2, 2), (0.5, 0.5), (0.8, 0.125)])
def test_the_scoring_model_is_pulled_to_the_global_one(lam, pull):
    """The first step moves v from 0 to 1. The second has the data gradient 2, and gives 0.75 for λ = 0.5."""
    model = linear_model()
    client = make_client(
        "refed_plus", [[0, 0]], [0], model=model, method__lam=lam, method__steps=2, method__scoring_lr=0.1
    )
    gradients = iter([-10, 2])
    client.loss = lambda batch: next(gradients) * model.head.bias[0]
    client.importance(client.shard)
    assert model.head.bias[0].item() == pytest.approx(1 - 0.1 * (2 + pull))


def test_early_steps_count_more(monkeypatch):
    script_norms(monkeypatch, [0, 4], [3, 0], [3, 0])
    assert cached([[1, 0], [2, 0]], [0, 1], method__steps=3) == [2]


def test_each_sample_has_its_own_gradient():
    shard = Shard(torch.tensor([[1.0, 0], [3, 0]]), torch.tensor([0, 0]), nn.Identity())
    assert squared_gradient_norms(linear_model(), shard, cross_entropy) == pytest.approx([1, 5])


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize("odd_layer", [nn.Dropout(), Branching()])
def test_batched_gradients_equal_single_ones(odd_layer, monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), odd_layer, nn.Flatten(), nn.Linear(8, 3)).double()
    shard = Shard(torch.randn(7, 1, 4, 4).double(), torch.randint(3, (7,)), nn.Identity())
    together = squared_gradient_norms(model, shard, cross_entropy)
    monkeypatch.setattr(sample_gradients, "GRADIENT_VALUES", 1)
    assert together == pytest.approx(squared_gradient_norms(model, shard, cross_entropy), rel=1e-10)
    assert len(set(together)) == 7


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_is_the_top_m_in_any_order_and_of_any_class(seed, monkeypatch):
    order = np.random.default_rng(seed).permutation(6)
    script_norms(monkeypatch, order)
    assert cached([[i, 0] for i in order], order // 3, method__steps=1, train__replay=3) == [3, 4, 5]


def test_the_global_weights_decide_and_stay_untouched():
    def favouring(label):
        model = linear_model()
        model.head.bias.data[label] = 5
        return Weights.of(model)

    weights = favouring(0)
    assert cached([[1, 0], [-1, 0]], [0, 1], weights) == [-1]
    assert cached([[1, 0], [-1, 0]], [0, 1], favouring(1)) == [1]
    assert all((weights[name] == array).all() for name, array in favouring(0).arrays.items())


def test_an_evicted_sample_never_returns_and_a_small_shard_is_not_scored(monkeypatch):
    state = {}
    script_norms(monkeypatch, [1, 3, 2], [0, 5, 1, 0])
    keys = {"state": state, "method__steps": 1, "train__replay": 2}
    assert cached([[1, 0]], [0], **keys) == [1]
    assert cached([[2, 0], [3, 0]], [0, 1], **keys) == [2, 3]
    assert cached([[4, 0], [5, 0]], [0, 1], **keys) == [3, 4]


def test_it_uploads_what_fedavg_does():
    def upload(method):
        reply = fit(make_client(method, [[1, 0]], [0], model=linear_model()), {"weights": Weights.of(linear_model())})
        return {name: list(carrier.arrays) for name, carrier in reply.items()}

    assert upload("refed_plus") == upload("fedavg")
