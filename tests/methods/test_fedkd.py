import math

import numpy as np
import pytest
import torch
from plane import Federation, batch, constant_model, points, with_other_neighbour
from support import make_client, make_strategy, same_state
from torch import nn

from hero_flwr.carriers import CarrierError, Factored, Reply
from hero_flwr.errors import RunError
from hero_flwr.methods.fedkd.svd_compression import compress, restore

EMPTY = (np.zeros((0, 2), np.float32), np.zeros(0, np.int64))


@pytest.mark.parametrize(("energy", "rank"), [(0.9, 2), (0.95, 3)])
@pytest.mark.parametrize("shape", [(20, 30), (30, 20), (20, 3, 5, 5)])
def test_the_least_rank_that_holds_the_energy_is_kept(energy, rank, shape):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 4)))[0] for size in (shape[0], math.prod(shape[1:])))
    array = (left * [3, 2, 1, 0.1] @ right.T).reshape(shape).astype(np.float32)
    parts = compress(array, energy)
    assert parts[1] == pytest.approx([3, 2, 1][:rank], rel=1e-5)
    lost = np.square(restore(parts, shape) - array).sum()
    assert lost == pytest.approx(sum([9, 4, 1, 0.01][rank:]), rel=1e-4)
    assert lost / np.square(array).sum() < 1 - energy


@pytest.mark.parametrize("array", [np.eye(4), np.arange(3.0), np.random.default_rng(0).standard_normal((6, 512))])
def test_what_factors_would_not_shrink_travels_intact(array):
    (whole,) = compress(array, 0.95)
    assert np.array_equal(whole, array)


def test_zeros_have_rank_0():
    zeros = np.zeros((4, 5), np.float32)
    carrier = Factored.of({"w": compress(zeros, 0.95)})
    carrier.check_like(Factored({"w": zeros}))
    assert sum(array.size for array in carrier.arrays.values()) == 0
    assert np.array_equal(restore(carrier.parts("w"), (4, 5)), zeros)


def on_paper(**keys):
    """z = (0, 0), z_a = (ln 3, 0), u = u_a = x and W = 0."""
    client = make_client("fedkd", *points(0), model=constant_model([0, 0]), **keys)
    client.auxiliary = constant_model([math.log(3), 0])
    nn.init.zeros_(client.projector.weight)
    return client


def test_distillation_is_damped_by_a_constant():
    client, damping = on_paper(), 0.980829
    loss = client.loss(batch([[0, 0]], [0]))
    assert loss.item() == pytest.approx(damping + 0.133369 + 0.143841 / damping, abs=1e-5)
    loss.backward()
    assert client.model.head.bias.grad[0].item() == pytest.approx(-0.5 - 0.25 / damping, abs=1e-5)
    assert client.auxiliary.head.bias.grad[0].item() == pytest.approx(-0.25 + 0.25 / damping, abs=1e-5)


def test_the_projector_follows_the_feature_term_once():
    client = on_paper()
    client.loss(batch([[1, 0]], [0])).backward()
    assert client.projector.weight.grad.flatten().tolist() == pytest.approx([-1 / 0.980829, 0, 0, 0], abs=1e-5)


def test_two_switches_give_the_loss_of_htfllib():
    loss = on_paper(method__detach=False, method__kl_per_class=True).loss(batch([[1, 0]], [0]))
    assert loss.item() == pytest.approx(0.980829 + ((0.130812 + 0.143841) / 2 + 2 * 0.5) / 0.980829, abs=1e-5)


def test_perfect_models_do_not_divide_by_zero():
    client = make_client("fedkd", *points(0), model=constant_model([200, 0]))
    client.auxiliary = constant_model([200, 0])
    assert client.loss(batch([[1, 0]], [0])).isfinite()


@pytest.mark.parametrize("mode", ["update", "weights"])
def test_the_projector_persists_and_downloads_teach(mode):
    first, second = (federation.run() for federation in with_other_neighbour("fedkd", method__compress=mode))
    assert torch.equal(first.client(0).projector.weight, first.states[0]["projector"]["weight"])
    assert not torch.equal(
        first.client(0).projector.weight, Federation("fedkd", [points(0)]).client(0).projector.weight
    )
    assert same_state(first.weights(), second.weights())
    assert not same_state(first.run().weights(), second.run().weights())


def test_the_threshold_rises_over_the_run():
    federation = Federation("fedkd", [points(0)], stream__rounds=3)
    energies = [float(federation.run().download()["status"]["energy"]) for _ in range(3)]
    assert energies == pytest.approx([0.95, 0.96, 0.97])


def test_without_compression_both_modes_are_the_plain_mean():
    keys = {"method.energy_start": 1, "method.energy_end": 1}
    update, weights = (
        Federation("fedkd", [points(0), points(1, each=3)], method__compress=mode, **keys).run(2)
        for mode in ("update", "weights")
    )
    for name, array in weights.strategy.auxiliary.arrays.items():
        assert array == pytest.approx(sum(weights.upload(k)["auxiliary"][name] for k in (0, 1)) / 2, abs=1e-6)
        assert array == pytest.approx(update.strategy.auxiliary[name], abs=1e-5)


def test_a_client_that_missed_a_round_gets_the_whole_model():
    federation = Federation("fedkd", [points(0), points(1)])
    for clients, carriers in [
        ([0, 1], ["auxiliary", "auxiliary"]),
        ([0], ["update"]),
        ([0, 1], ["update", "auxiliary"]),
        ([1], ["update"]),
    ]:
        current = federation.strategy.auxiliary.arrays
        federation.run(clients=clients)
        for client, carrier in zip(clients, carriers, strict=True):
            assert federation.download(client).keys() == {carrier, "status"}
            assert same_state(federation.states[client]["received"]["weights"], current)
    assert any(name.endswith(":u") for name in federation.download(1)["update"].arrays)


def test_an_update_that_comes_twice_is_applied_once():
    federation = Federation("fedkd", [points(0)]).run()
    current, federation.data[0] = federation.strategy.auxiliary.arrays, EMPTY
    federation.run(2)
    assert "update" in federation.download()
    assert same_state(federation.states[0]["received"]["weights"], current)


def test_an_update_without_its_base_is_an_error():
    federation = Federation("fedkd", [points(0)]).run(2)
    federation.states[0].clear()
    with pytest.raises(CarrierError, match="needs version 1"):
        federation.run()


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    "change",
    [
        {":u": ones(3, 1)},
        {":v": ones(2, 16)},
        {":v": None},
        {":s": None},
        {":s": ones()},
        {":s": np.ones(1, np.int64)},
        {":u": ones(2, 9), ":s": ones(9), ":v": ones(9, 16)},
        {":u": 1e30 * ones(2, 1), ":v": 1e30 * ones(1, 16)},
        {":s": 3e38 * ones(1)},
        {"": ones(2, 16)},
    ],
)
def test_malformed_factors_name_their_sender(change):
    strategy = make_strategy("fedkd", width=16)
    arrays = {name: array for name, array in strategy.auxiliary.arrays.items() if name != "head.weight"}

    def reply(client, factors):
        named = {f"head.weight{key}": array for key, array in factors.items() if array is not None}
        return Reply(client, 1, {"update": Factored(arrays | named)})

    sound = {":u": ones(2, 1), ":s": ones(1), ":v": ones(1, 16)}
    form = strategy.expected("train")["update"]
    reply(0, sound)["update"].check_like(form)
    with pytest.raises(CarrierError, match=r"head\.weight"):
        reply(1, sound | change)["update"].check_like(form)


def test_the_engine_refuses_malformed_factors_on_arrival(run, monkeypatch):
    monkeypatch.setattr("hero_flwr.clients.fedkd.compress", lambda array, energy: (ones(1, 1), ones(1), ones(1, 1)))
    with pytest.raises(RunError, match=r"[Cc]lient 0 sent a reply that was refused: in the carrier update"):
        run(method__name="fedkd")
