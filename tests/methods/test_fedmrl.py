import math

import pytest
import torch
from plane import Federation, batch, filled, points
from support import FIXTURES, make_client, make_strategy, same_state

import hero_flwr
from hero_flwr.carriers import AuxiliaryModel, Reply, Weights

NARROW = {"method.auxiliary_dim": 4}


def test_prediction_uses_the_newest_shared_extractor():
    federation = Federation("fedmrl", [points(0)], **NARROW).run()
    before, federation.strategy.auxiliary = federation.scores(), filled(federation.strategy.auxiliary, 1)
    assert not torch.allclose(before, federation.scores())


def test_the_projector_is_trained_kept_and_never_sent():
    federation = Federation("fedmrl", [points(0)], **NARROW)
    initial = Weights.of(federation.client(0).fused.projector)
    trained = Weights(federation.run().states[0]["projector"])
    assert not same_state(trained, initial)
    assert same_state(Weights.of(federation.client(0).fused.projector), trained)
    for message in (federation.upload(), federation.download()):
        assert message.keys() == {"auxiliary"}
        assert (16, 4 + 16) not in [array.shape for array in message["auxiliary"].arrays.values()]


def test_the_auxiliary_head_reads_a_prefix_and_trains_the_private_extractor():
    client = make_client("fedmrl", *points(0), **NARROW)
    filled(Weights.of(client.model.head), 0).load_into(client.model.head)  # so the private loss sends no gradient
    client.loss(batch([[1, 2]], [0])).backward()
    assert client.fused.projector.bias.grad[:4].all()
    assert not client.fused.projector.bias.grad[4:].any()
    assert all(parameter.grad.any() for parameter in client.model.extractor.parameters())


@pytest.mark.parametrize("seen", [[0, 1, 2], [0, 2]])
def test_both_heads_count_once_under_the_same_mask(seen):
    client = make_client("fedmrl", *points(0), classes=3, seen=seen, **NARROW)
    for head in (client.model.head, client.fused.auxiliary.head):
        filled(Weights.of(head), 0).load_into(head)
    assert client.loss(batch([[1, 2]], [2])).item() == pytest.approx(2 * math.log(len(seen)))


@pytest.mark.parametrize(("weighting", "mean"), [("equal", 3), ("counts", 2)])
def test_the_mean_is_plain_unless_asked(weighting, mean):
    strategy = make_strategy("fedmrl", width=4, method__weighting=weighting, **NARROW)
    ones, fives = (filled(strategy.auxiliary, value) for value in (1, 5))
    strategy.aggregate([Reply(0, 30, {"auxiliary": ones}), Reply(1, 10, {"auxiliary": fives})])
    assert same_state(strategy.auxiliary, filled(ones, mean))


@pytest.mark.parametrize("model", ["DEEP_HEAD", "own_width"])
def test_the_auxiliary_head_is_always_one_layer(model):
    client = make_client("fedmrl", torch.rand(2, 1, 8, 8), [0, 1], model__name=f"{FIXTURES}/htfl.py:{model}", **NARROW)
    assert AuxiliaryModel.of(client.fused.auxiliary)["head.weight"].shape == (2, 4)
    assert client.loss(client.shard.batch(torch.arange(2))).isfinite()


def test_a_prefix_longer_than_the_features_is_refused(run):
    with pytest.raises(hero_flwr.InputError, match=r"method\.auxiliary_dim=128 exceeds the 64 features"):
        run(method__name="fedmrl", model__feature_dim=64)
