import math

import numpy as np
import pytest
import torch
from support import QUICK, client_states, fit, linear_model, make_client, make_strategy, parcel

import hero_flwr
from hero_flwr.carriers import CarrierError, Samples, Weights
from hero_flwr.methods.fedcbdr import SECRET, orthogonal_masks
from hero_flwr.methods.fedcbdr.leverage import draw


def select(shards, before=lambda client: None, tamper=lambda name, reply: reply, **keys):
    """One stage's end among clients whose features are their samples. Returns all replies, and the clients."""
    width = len(shards[0][0])
    clients = [make_client("fedcbdr", x, [0] * len(x), model=linear_model(width)) for x in shards]
    replies = {}

    def exchange(name, requests):
        replies[name] = []
        for number, carriers in requests.items():
            before(number)
            clients[number].id = number
            replies[name].append(tamper(name, fit(clients[number], carriers, name)))
        return replies[name]

    strategy = make_strategy("fedcbdr", clients=len(shards), width=width, exchange=exchange, **keys)
    strategy.plan.participation.append([])
    strategy.plan.tasks.append(strategy.plan.tasks[0])
    strategy.weights = Weights.of(linear_model(width))
    strategy.end_stage()
    return replies, clients


def scores(replies):
    return np.concatenate([reply["leverage"]["scores"] for reply in replies["leverage"]])


def test_a_rare_direction_scores_high_and_other_clients_change_a_score():
    assert scores(select([[[1, 0]] * 3, [[0, 1]]])[0]) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1], abs=1e-5)
    assert scores(select([[[1, 0]] * 3, [[1, 0]]])[0]) == pytest.approx([1 / 4] * 4, abs=1e-5)


def test_rows_are_drawn_in_proportion_to_their_scores():
    rng, given = np.random.default_rng(0), {0: np.full(3, 1 / 3), 1: np.ones(1)}
    assert np.mean([1 in draw(given, 1, rng) for _ in range(1000)]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_masks_change_the_upload_and_not_the_scores(seed, monkeypatch):
    monkeypatch.setattr(orthogonal_masks, "BLOCK", 5)
    rng = np.random.default_rng(seed)
    shards = [rng.normal(size=(rows, 3)) for rows in (2, 4, rng.integers(6, 20))]
    replies, _ = select(shards)
    plain = np.square(np.linalg.svd(np.concatenate(shards), full_matrices=False)[0]).sum(1)
    assert scores(replies) == pytest.approx(plain, abs=1e-5)
    assert scores(replies).sum() == pytest.approx(3, abs=1e-4)
    for reply, x in zip(replies["features"], shards, strict=True):
        masked = reply["features"]["masked"]
        assert not np.allclose(masked @ masked.T, x @ x.T, atol=1e-2)
        assert not np.allclose(masked.T @ masked, x.T @ x, atol=1e-2)


def test_few_samples_of_full_rank_do_not_all_score_1():
    found = scores(select([np.random.default_rng(0).normal(size=(4, 8))])[0])
    assert found.sum() == pytest.approx(2, abs=1e-4)
    assert found.std() > 0.01


def test_temperatures_and_weights():
    model = linear_model()
    model.head.bias.data = torch.tensor([0.9, 1.1])
    client = make_client("fedcbdr", [[0, 0]] * 4, [0, 1, 1, 1], model=model)
    client.task_classes = [1]
    client.receive(parcel(weights=Weights.of(model)))
    assert client.loss(client.shard.batch(torch.arange(4))).item() == pytest.approx(2 * math.log(2))
    assert client.loss(client.shard.batch(torch.arange(1, 4))).item() == pytest.approx(0.9 * math.log(2))


@pytest.mark.parametrize(("budget", "kept"), [(5, 5), (100, 12)])
def test_a_stage_adds_min_b_n_distinct_samples_and_no_label_travels(budget, kept):
    shards = np.random.default_rng(0).normal(size=(3, 4, 2))
    shards[0, 0] = 0
    replies, clients = select(shards, method__per_stage=budget)
    held = torch.cat([client.memory.samples(client.shard).x for client in clients])
    assert len(held) == len(held.unique(dim=0)) == kept
    sent = {array for answers in replies.values() for reply in answers for c in reply.values() for array in c.arrays}
    assert sent == {"masked", "mark", "scores"}


def test_the_sites_secret_keys_the_shared_mask(monkeypatch):
    shards = np.random.default_rng(0).normal(size=(2, 4, 2))
    public, _ = select(shards)
    monkeypatch.setenv(SECRET, "ours")
    private, _ = select(shards)
    assert scores(private) == pytest.approx(scores(public), abs=1e-5)
    assert not np.allclose(*(replies["features"][0]["features"]["masked"] for replies in (public, private)))
    with pytest.raises(hero_flwr.RunError, match=f"client 1 masks features with another {SECRET}"):
        select(shards, before=lambda client: monkeypatch.setenv(SECRET, str(client)))


@pytest.mark.parametrize("wrong", [[0.5], [-1, 1], [9, 9]])
def test_scores_that_cannot_be_leverages_are_refused(wrong):
    def tamper(name, reply):
        reply["leverage"] = Samples.of(scores=np.array(wrong, np.float32))
        return reply

    with pytest.raises(CarrierError, match="does not have one leverage score"):
        select([[[1, 0], [0, 1]]], tamper=tamper)


def test_every_client_is_asked_after_each_stage_but_the_last(tmp_path):
    keys = {"stream.tasks": 3, "stream.participation": 0.25, "stream.rho": 1, "stream.rounds": 1, "train.replay": 9}
    result = hero_flwr.run(QUICK | keys, method="fedcbdr", out=tmp_path)
    asked = result.traffic.query("carrier == 'features'").groupby("stage")["client"].nunique()
    assert asked.to_dict() == {0: 4, 1: 4}
    assert sum(len(state["memory"]["y"]) for state in client_states(tmp_path).values() if state) == 2 * (9 * 4 // 3)
