import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, parcel, same_state
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Weights
from hero_flwr.methods.fedala.local_aggregation import Blend, has_settled, top_parameters
from hero_flwr.models import Model

X, Y = [[1, 0], [0, 1], [2, 0], [0, 2], [1, 1]], [0, 1, 0, 1, 0]


def network(seed, classes=2):
    torch.manual_seed(seed)
    return Model(nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)), nn.Linear(3, classes), 3, 3)


def own_state(seed, classes=2, depth=0):
    return {"own": [parameter.detach() for parameter in top_parameters(network(seed, classes), depth)]}


def received(state, y=Y, classes=2, **keys):
    """A client that has just blended with network(0)."""
    client = make_client("fedala", X[: len(y)], y, classes=classes, model=network(9, classes), state=state, **keys)
    client.receive(parcel(weights=Weights.of(network(0, classes))))
    return client


@pytest.mark.parametrize(("eta", "share"), [(0.25, 0.5), (1, 0)])
def test_one_update_on_paper(eta, share):
    top = nn.Parameter(torch.tensor(2.0))
    blend = Blend([top], [torch.tensor(0.0)], [torch.tensor(1.0)])
    assert blend.learn([None], lambda _: (top - 1) ** 2 / 2, eta) == 0.5
    assert (blend.shares[0].item(), top.item()) == (share, 2 * share)


@pytest.mark.parametrize(("depth", "tensors"), [(0, 2), (1, 4), (2, 6), (99, 8)])
def test_top_entries_lie_between_and_the_rest_is_global(depth, tensors):
    state, model = own_state(depth + 1, depth=depth), network(0)
    client = received(state, method__depth=depth, method__eta=5)
    blended, top = top_parameters(client.model, depth), top_parameters(model, depth)
    assert len(blended) == tensors
    for t, u, g, share in zip(blended, state["own"], top, state["shares"], strict=True):
        assert ((share >= 0) & (share <= 1)).all()
        assert ((t - u) * (t - g) <= 1e-7).all()
    assert not torch.equal(blended[-2], top[-2])
    for t, g in zip(blended, top, strict=True):
        t.data.copy_(g)
    assert same_state(Weights.of(client.model), Weights.of(model))


@pytest.mark.parametrize(("state", "eta"), [({}, 1), (own_state(1), 0)])
def test_a_first_contact_or_a_rate_of_zero_gives_the_global_model(state, eta):
    assert same_state(Weights.of(received(state, method__eta=eta).model), Weights.of(network(0)))


def test_the_first_blend_runs_until_it_settles_and_later_ones_once():
    state = {}
    client = received(state)
    assert "blend_passes" not in client.metrics
    client.train()
    client.send()
    assert torch.equal(state["own"][0], client.model.head.weight)
    assert received(state).metrics["blend_passes"] == 11
    assert received(state).metrics["blend_passes"] == 1
    assert received(own_state(1), method__threshold=0, method__max_passes=13).metrics["blend_passes"] == 13


def test_only_the_last_losses_decide():
    assert has_settled([9, 1, 1], 2, 0.1)
    assert not has_settled([1, 1], 2, 0.1)
    assert not has_settled([1, 1, 2], 2, 0.1)


def test_clients_differ_and_unseen_classes_follow_the_global_head():
    clients = [received(own_state(k, 3), y, 3, seen=[0, 1]) for k, y in [(1, Y), (2, [1, 0])]]
    assert not torch.equal(clients[0].model.head.weight, clients[1].model.head.weight)
    for client in clients:
        assert all((share[2] == 1).all() for share in client.state["shares"])
        assert torch.equal(client.model.head.weight[2], network(0, 3).head.weight[2])


@pytest.mark.parametrize(("samples", "used"), [(0, 0), (1, 1), (2, 2), (3, 2), (10, 8)])
def test_the_subset_has_two_samples_if_it_can(samples, used):
    assert len(make_client("fedala", np.ones((samples, 2)), np.zeros(samples, int)).subset()) == used


def test_the_predictor_is_the_blend_and_changes_no_state():
    state = own_state(1)
    client = make_client("fedala", X, Y, model=network(9), state=state)
    predictor = client.predictor(parcel(weights=Weights.of(network(0))))
    assert same_state(state, own_state(1))
    assert same_state(Weights.of(predictor), Weights.of(received(state).model))


def test_it_uploads_only_the_model():
    reply = fit(make_client("fedala", X, Y, model=linear_model()), {"weights": Weights.of(linear_model())})
    assert {name: list(carrier.arrays) for name, carrier in reply.items()} == {"weights": ["head.weight", "head.bias"]}


@pytest.mark.parametrize(("key", "value"), [("eta", -1), ("sample_share", 0), ("depth", -1), ("max_passes", 0)])
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_client("fedala", X, Y, **{f"method.{key}": value})
