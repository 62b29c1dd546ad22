import copy

import numpy as np
import pytest
import torch
from support import fit, make_client, make_strategy, parcel, same_state
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Reply, Weights
from hero_flwr.errors import RunError
from hero_flwr.methods.fedl2p import METHOD, FedL2PSettings
from hero_flwr.methods.fedl2p.hypergradients import direct_gradients, implicit_gradients
from hero_flwr.methods.fedl2p.input_statistics import input_statistics
from hero_flwr.methods.fedl2p.meta_nets import MetaNets
from hero_flwr.methods.fedl2p.mixed_norms import mixed_norms
from hero_flwr.models import Model
from hero_flwr.training import data
from hero_flwr.training.batch_statistics import Moments
from hero_flwr.training.data import Shard

X = np.random.default_rng(0).normal(1, 2, (10, 2))
Y = (X[:, 0] > 1).astype(int)
LIGHT = {"method.inner_epochs": 2, "method.outer_epochs": 1}


def network(norm=nn.BatchNorm1d):
    torch.manual_seed(0)
    return Model(nn.Sequential(nn.Linear(2, 3), norm(3), nn.Tanh()), nn.Linear(3, 2), 3, 3)


def message(model, base_lr=0.1):
    return parcel(weights=Weights.of(model), meta=Weights.of(MetaNets(model, base_lr)))


def client_of(model, samples=10, **keys):
    return make_client("fedl2p", X[:samples], Y[:samples], model=model, **LIGHT | keys)


def shard(x):
    return Shard(x, torch.zeros(len(x)), nn.Identity())


def test_the_statistics_on_paper():
    found = input_statistics(nn.BatchNorm1d(1), shard(torch.tensor([[0.0], [1], [2]])))
    assert found.divergences.tolist() == pytest.approx([0.5], abs=1e-4)
    assert found.layers.tolist() == pytest.approx([1, 1], abs=1e-4)
    assert input_statistics(nn.BatchNorm1d(1), shard(torch.tensor([[7.0]]))).divergences == 0


def test_statistics_pool_over_batches_and_leave_out_token_ids(monkeypatch):
    monkeypatch.setattr(data, "INFERENCE_VALUES", 12)
    torch.manual_seed(0)
    model, tokens = nn.Sequential(nn.Embedding(50, 2), nn.BatchNorm1d(4)), torch.randint(50, (7, 4))
    found, embedded = input_statistics(model, shard(tokens)), model[0](tokens).detach()
    assert torch.allclose(found.norms[0].variance, embedded.var((0, 2)))
    assert found.layers.tolist() == pytest.approx([0, 0, embedded.mean().item(), embedded.std().item()], abs=1e-4)


def test_the_mixture_is_used_and_then_stored():
    layer, x = nn.BatchNorm1d(1, affine=False).eval(), torch.tensor([[2.5]])
    with mixed_norms(layer, [Moments(*torch.tensor([[2.0], [5], [0], [1]]))], torch.tensor([0.25])):
        assert layer(x).item() == pytest.approx(2**0.5, abs=1e-4)
    assert (layer.running_mean.item(), layer.running_var.item()) == (0.5, 2)
    assert layer(x).item() == pytest.approx(2**0.5, abs=1e-4)


@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_the_extremes_are_batch_norms_two_modes(beta):
    torch.manual_seed(0)
    layer, x = nn.BatchNorm2d(3), torch.randn(4, 3, 2, 2)
    nn.init.normal_(layer.weight), nn.init.normal_(layer.bias)
    plain, stored = copy.deepcopy(layer).train(bool(beta)), [torch.zeros(3), torch.ones(3)]
    with mixed_norms(layer, [Moments(*stored, *stored)], torch.tensor([beta])):
        assert torch.allclose(layer(x), plain(x), atol=1e-5)
    assert torch.allclose(layer.running_mean, plain.running_mean)
    assert torch.allclose(layer.running_var, plain.running_var)


def test_the_two_hypergradients_on_paper():
    """One step on L_T = w² from w = 1 with η = 0.1. The implicit one has the wrong sign for η here."""
    w, betas = torch.tensor(0.8, requires_grad=True), torch.zeros(1, requires_grad=True)
    w.grad = torch.tensor(2.0)
    validation, training = (w + 1) ** 2 / 2 + 3 * betas[0], w**2 + w * betas[0]
    by_beta, by_rate = implicit_gradients(validation, training, [w], betas)
    assert (by_beta.item(), by_rate.item()) == pytest.approx((3 - 2.952 * 1.8, 21.2544))
    assert [part.item() for part in direct_gradients(validation, [w], betas)] == pytest.approx([3, -3.6])


def test_clips_pass_gradients_and_a_step_is_bounded():
    model = network()
    meta = MetaNets(model, 0.001)
    meta.bn_net[-1].bias.data.fill_(9)
    betas, rates = meta(input_statistics(model, shard(torch.ones(2, 2))))
    assert betas == 1
    (50 * betas.sum() + 50 * rates.sum()).backward()
    meta.step(0.5, 0.5)
    assert meta.bn_net[-1].bias == 8.5
    assert not meta.base_lr.any()


@pytest.mark.parametrize("hypergradient", ["implicit", "direct"])
@pytest.mark.parametrize(("norm", "samples"), [(nn.BatchNorm1d, 10), (nn.BatchNorm1d, 2), (nn.Identity, 10)])
def test_a_meta_round_trains_and_sends_only_the_meta_nets(norm, samples, hypergradient):
    sent = message(network(norm))
    reply = fit(client_of(network(norm), samples, method__hypergradient=hypergradient), sent)
    assert (list(reply), reply.examples) == (["meta"], max(1, samples // 5))
    changed = {name.split(".")[0] for name, old in sent["meta"].arrays.items() if (reply["meta"][name] != old).any()}
    mixes = norm is nn.BatchNorm1d and samples > 2  # one sample to study has no statistics of its own
    assert changed == {"lr_net", "base_lr"} | ({"bn_net"} if mixes else set())


def test_one_sample_has_no_weight_in_a_meta_round_and_can_still_be_scored():
    assert fit(client_of(network(), 1), message(network())).examples == 0
    assert client_of(network(), 1).predictor(message(network())).eval()(torch.ones(1, 2)).isfinite().all()


def test_the_split_is_a_partition_that_lasts_for_the_task():
    first, later = (client_of(network(), round_number=number).split() for number in (1, 5))
    assert torch.equal(first[1].x, later[1].x)
    assert sorted((first[0] + first[1]).x[:, 0].tolist()) == pytest.approx(sorted(X[:, 0]))


def test_a_tensor_with_the_rate_zero_stays_fixed():
    base = network()
    meta = MetaNets(base, 0.1)
    meta.lr_net[-1].bias.data[0] = -9
    tuned = client_of(network()).predictor(parcel(weights=Weights.of(base), meta=Weights.of(meta)))
    moved = [not torch.equal(*pair) for pair in zip(tuned.parameters(), base.parameters(), strict=True)]
    assert moved == [False] + [True] * 5


def test_a_steep_step_is_clipped_and_divergence_names_its_setting():
    client = client_of(network(), method__inner_epochs=1)
    bias = client.model.head.bias
    bias.data.fill_(1)
    client.loss = lambda batch: 200 * bias[0]
    client.fine_tune(client.shard, torch.ones(6))
    assert bias.tolist() == [0.5, 1]
    with pytest.raises(RunError, match=r"method\.base_lr"):
        client.fine_tune(client.shard, torch.full((6,), 1e9))


def test_each_stage_ends_with_meta_rounds_that_leave_the_model_alone():
    server = make_strategy("fedl2p", model__name="mlp", stream__rounds=4)
    weights, sent = server.weights, []
    for server._context.round in range(1, 9):
        sent.append(list(server.configure(0)))
    assert sent == ([["weights"]] * 3 + [["weights", "meta"]]) * 2
    assert list(server.expected("train")) == ["meta"]
    metas = [Weights({name: np.full_like(array, k) for name, array in server.meta.arrays.items()}) for k in (0, 4)]
    server.aggregate([Reply(0, 1, {"meta": metas[0]}), Reply(1, 3, {"meta": metas[1]})])
    assert (server.meta["base_lr"] == 3).all()
    assert same_state(server.weights, weights)


def test_a_base_round_is_fedavgs():
    replies = [
        fit(make_client(name, X, Y, model=network()), {"weights": Weights.of(network())})
        for name in ("fedl2p", "fedavg")
    ]
    assert same_state(*map(dict, replies))


@pytest.mark.parametrize(("share", "rounds", "meta"), [(0.25, 40, 10), (0.25, 2, 1), (0.28, 25, 7), (0, 1, 0)])
def test_the_number_of_meta_rounds(share, rounds, meta):
    assert FedL2PSettings(meta_share=share).meta_rounds(rounds) == meta


@pytest.mark.parametrize(
    ("key", "value"),
    [("method.meta_share", 1), ("method.validation_share", 0), ("method.hypergradient", "x")],
)
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_strategy("fedl2p", model__name="mlp", **{key: value})


def test_a_stage_needs_a_round_for_the_model():
    server = make_strategy("fedl2p", model__name="mlp", stream__rounds=1)
    with pytest.raises(InputError, match=r"Raise stream\.rounds"):
        METHOD.check(server.config, server.settings)
