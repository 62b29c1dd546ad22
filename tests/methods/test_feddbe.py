import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel, same_state
from torch import nn

from hero_flwr import InputError, trees
from hero_flwr.carriers import Arrays, CarrierError, Reply, Weights
from hero_flwr.methods.feddbe.feature_bias import mean_penalty, running_mean


def feature_mean(*values):
    return {"feature_mean": Arrays.of(mean=np.float32(values))}


def small_model():
    torch.manual_seed(0)
    model = linear_model()
    model.extractor, model.head = nn.Linear(2, 2), nn.Linear(2, 2)
    return model


def scripted_server(counts):
    """Client k has `counts[k]` samples and the feature mean 4k. Training leaves its weights as they are."""
    calls = []

    def exchange(name, requests):
        calls.append((name, {client: sorted(carriers) for client, carriers in requests.items()}))
        return [Reply(k, counts[k], feature_mean(4 * k, 0) if name == "warm_up" else requests[k]) for k in requests]

    return make_strategy("feddbe", model__name="mlp", clients=len(counts), exchange=exchange), calls


def test_the_first_participants_fix_the_agreed_mean_once():
    strategy, calls = scripted_server([1, 3, 5])
    before = strategy.weights
    strategy.round([0, 1])
    strategy.round([2])
    both = ["feature_mean", "weights"]
    assert calls == [
        ("warm_up", {0: ["weights"], 1: ["weights"]}),
        ("train", {0: both, 1: both}),
        ("train", {2: both}),
    ]
    assert strategy.configure(2)["feature_mean"]["mean"].tolist() == [3, 0]
    assert same_state(strategy.weights, before)


def test_the_warm_up_waits_for_a_participant_with_samples():
    strategy, calls = scripted_server([0, 2])
    strategy.round([0])
    strategy.round([0, 1])
    assert [name for name, _ in calls] == ["warm_up", "warm_up", "train"]
    assert strategy.consensus_mean.tolist() == [4, 0]


def test_a_mean_of_another_width_is_refused():
    expected = scripted_server([1])[0].expected("warm_up")["feature_mean"]
    feature_mean(1, 2)["feature_mean"].check_like(expected)
    with pytest.raises(CarrierError, match="mean"):
        feature_mean(1, 2, 3)["feature_mean"].check_like(expected)


def test_the_warm_up_sends_only_the_running_mean_and_leaves_the_offset():
    client = make_client("feddbe", [[1, 0], [3, 0]], [0, 0], model=linear_model(), method__momentum=0.5)
    reply = fit(client, {"weights": Weights.of(linear_model())}, "warm_up")
    assert (list(reply), reply.examples) == (["feature_mean"], 2)
    assert reply["feature_mean"]["mean"].tolist() == [1.5, 0]
    assert not client.offset.bias.any()


def test_the_penalty_is_on_the_running_mean_without_the_offset():
    client = make_client("feddbe", [[1, 0], [3, 0]], [0, 1], model=linear_model(), method__momentum=0.5)
    client.receive(parcel(weights=Weights.of(linear_model()), **feature_mean(0, 0)))
    client.offset.bias.data += 7
    batch = client.shard.batch(torch.arange(2))
    assert client.loss(batch).item() == pytest.approx(np.log(2) + 12.5)
    assert client.mean.tolist() == [1, 0]
    client.loss(batch)
    assert client.mean.tolist() == [1.5, 0]


@pytest.mark.parametrize("seed", range(3))
def test_only_the_batch_has_a_gradient(seed):
    torch.manual_seed(seed)
    before, features, agreed = torch.randn(4, requires_grad=True), torch.randn(5, 4, requires_grad=True), torch.randn(4)
    mean = running_mean(before, features, 0.1)
    mean_penalty(mean, agreed).backward()
    assert before.grad is None
    assert torch.allclose(features.grad, (0.1 * (mean - agreed) / (5 * 4)).expand(5, 4), atol=1e-6)


def test_the_penalty_moves_only_the_extractor():
    def step(kappa):
        client = make_client("feddbe", [[1, 2]], [0], model=small_model(), method__kappa=kappa, train__epochs=1)
        weights = fit(client, {"weights": Weights.of(small_model()), **feature_mean(1, 1)})["weights"]
        return weights.arrays | {"offset": client.offset.bias.detach().numpy()}

    free, pulled = step(0), step(50)
    assert [name for name in free if (free[name] != pulled[name]).any()] == ["extractor.weight", "extractor.bias"]


def test_the_offset_is_private_and_kept_and_shifts_the_logits():
    weights, x, offsets, logits = Weights.of(small_model()), torch.tensor([[1.0, 2]]), [], []
    for label in (0, 1):
        client = make_client("feddbe", x, [label], model=small_model())
        reply = fit(client, {"weights": weights, **feature_mean(0, 0)})
        assert {name: list(carrier.arrays) for name, carrier in reply.items()} == {"weights": list(weights.arrays)}
        client.save_kept()
        state = trees.loads(trees.dumps(client.state), "state")
        assert list(state) == ["offset"]
        later = make_client("feddbe", x, [label], model=client.model, state=state)
        offsets.append(client.offset.bias)
        logits.append(later.predictor(parcel(weights=weights))(x)[0])
    assert all(offset.all() for offset in offsets)
    assert torch.allclose(logits[0] - logits[1], small_model().head.weight @ (offsets[0] - offsets[1]), atol=1e-6)


def test_a_client_that_never_trained_predicts_with_the_global_model():
    x = torch.tensor([[1.0, 2]])
    predictor = make_client("feddbe", x, [0], model=small_model()).predictor(parcel(weights=Weights.of(small_model())))
    assert torch.equal(predictor(x), small_model()(x))


@pytest.mark.parametrize(("key", "value"), [("kappa", -1), ("momentum", 0), ("momentum", 1.5)])
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_strategy("feddbe", **{f"method.{key}": value})
