import numpy as np
import pytest
import torch
from plane import Federation, filled, points, with_other_neighbour
from support import FIXTURES, fit, make_client, make_strategy, same_state

import hero_flwr
from hero_flwr.carriers import Reply, Weights


def test_heads_are_averaged_by_samples():
    strategy = make_strategy("lg_fedavg")
    heads = [filled(strategy.head, value) for value in (1, 5)]
    strategy.aggregate([Reply(0, 30, {"head": heads[0]}), Reply(1, 10, {"head": heads[1]})])
    assert same_state(strategy.head, filled(strategy.head, 2))


def test_the_download_replaces_the_head_and_leaves_the_extractor():
    client = make_client("lg_fedavg", *points(0), train__lr=0)
    head, extractor = filled(Weights.of(client.model.head), 3), Weights.of(client.model.extractor)
    assert same_state(fit(client, {"head": head})["head"], head)
    assert same_state(Weights.of(client.model.extractor), extractor)


def test_prediction_uses_the_averaged_head():
    first, second = (federation.run() for federation in with_other_neighbour("lg_fedavg"))
    assert same_state(first.weights(), second.weights())
    assert not torch.allclose(first.scores(), second.scores())


@pytest.mark.parametrize("backbone", ["mlp", "cnn"])
def test_only_the_head_is_uploaded(backbone):
    client = make_client(
        "lg_fedavg", torch.rand(2, 1, 8, 8), [0, 1], classes=3, model__name=backbone, model__feature_dim=16
    )
    reply = fit(client, {"head": Weights.of(client.model.head)})
    assert sum(array.size for carrier in reply.values() for array in carrier.arrays.values()) == 3 * (16 + 1)


def test_a_round_without_samples_keeps_the_head():
    federation = Federation("lg_fedavg", [(np.zeros((0, 2), np.float32), np.zeros(0, np.int64))])
    head = federation.strategy.head
    assert federation.run().strategy.head is head


@pytest.mark.parametrize("method", ["lg_fedavg", "fedgh", "fedgen"])
def test_mixed_heads_are_refused_before_round_1(run, method):
    with pytest.raises(hero_flwr.InputError, match=f"{method} needs every client to have the same head"):
        run(method__name=method, model__name=["mlp", f"{FIXTURES}/htfl.py:DEEP_HEAD"])
