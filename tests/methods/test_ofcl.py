import dataclasses

import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, CarrierError, Reply, Weights
from hero_flwr.methods import method_for
from hero_flwr.methods.ofcl import augmentations
from hero_flwr.methods.ofcl.uncertainty import balanced_choice, bregman_information, class_quotas, perturbed_logits
from hero_flwr.models import Model


def filled(value):
    return Weights({name: np.full_like(array, value) for name, array in Weights.of(linear_model()).arrays.items()})


def message(now, rounds, value=0.0):
    return {"weights": filled(value), "clock": Arrays.of(round=now, rounds=rounds)}


def upload(value, mask, examples=1):
    return Reply(0, examples, {"weights": filled(value), "classes": Arrays.of(mask=np.array(mask, bool))})


def test_bregman_information_on_paper():
    logits = torch.tensor([[[2.0, 0], [3, 1]], [[0, 2], [3, 1]]])
    assert bregman_information(logits).tolist() == pytest.approx([0.4338, 0], abs=1e-4)


def test_a_current_class_keeps_its_lowest_scores_and_an_older_one_its_first_rows():
    scores = np.array([0.9, 0.1, 0.5])
    assert balanced_choice(np.zeros(3, int), 2, [0], lambda rows: scores[rows]).tolist() == [1, 2]
    assert balanced_choice(np.zeros(3, int), 2, [1], None).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("counts", "budget", "quotas"),
    [([1, 10, 10], 6, [1, 2, 2]), ([1, 5], 6, [1, 5]), ([1, 4, 20], 9, [1, 4, 4]), ([3, 3, 3], 2, [1, 1, 0])],
)
def test_quotas(counts, budget, quotas):
    assert class_quotas(np.array(counts), budget).tolist() == quotas


def test_each_class_counts_alike_and_the_server_smooths_from_its_second_aggregation():
    server, replies = make_strategy("ofcl"), [upload(0, [1, 0]), upload(2, [1, 0]), upload(10, [0, 1])]
    server.aggregate(replies)
    assert server.weights["head.bias"][0] == 5.5
    server.weights = filled(1.5)
    server.aggregate(replies)
    assert server.weights["head.bias"][0] == 3.5


def test_samples_weigh_within_a_class_and_a_reply_without_classes_weighs_nothing():
    server = make_strategy("ofcl")
    server.aggregate([upload(9, [0, 0])])
    assert not server.aggregated
    server.aggregate([upload(0, [1, 0], 3), upload(4, [1, 0]), upload(9, [0, 0])])
    assert server.weights["head.bias"][0] == 1
    with pytest.raises(CarrierError):
        upload(0, [1, 0, 0])["classes"].check_like(server.expected("train")["classes"])


@pytest.mark.parametrize(("state", "blended", "scorer"), [({"consumed": 1}, 2, 0.5), ({}, 3.5, 3.5)])
def test_a_trained_client_blends_and_a_new_one_copies(state, blended, scorer):
    model = linear_model()
    filled(0.5).load_into(model)
    client = make_client("ofcl", [[0, 0]] * 2, [0, 1], model=model, state=state)
    client.receive(parcel(**message(1, 1, 3.5)))
    assert (model.head.bias[0].item(), client.scorer.head.bias[0].item()) == (blended, scorer)


def test_a_slow_clients_stream_lasts_all_of_its_stages():
    server = make_strategy("ofcl", stream__rounds=4)
    context = server._context
    context.plan, context.stage, context.round = dataclasses.replace(server.plan, orders=[[2, 0, 0], [0, 1, 2]]), 2, 10
    clocks = [server.configure(client)["clock"] for client in (0, 1)]
    assert [(clock["round"], clock["rounds"]) for clock in clocks] == [(6, 8), (2, 4)]


@pytest.mark.parametrize("seed", range(6))
def test_under_any_trace_a_sample_arrives_once_and_only_earlier_tasks_are_replayed(seed):
    rng, state = np.random.default_rng(seed), {}
    budget, size = int(rng.integers(0, 12)), int(rng.integers(2, 6))
    for task in range(3):
        count, batches = int(rng.integers(2, 20)), []
        x, y = [[task, number] for number in range(count)], rng.integers(0, 2, count)
        keys = {"train.replay": budget, "train.batch_size": size, "method.steps": 2, "train.lr": 0.001}
        for contact, now in enumerate([*np.flatnonzero(rng.random(4) < 0.5) + 1, None]):
            client = make_client("ofcl", x, y, model=linear_model(), state=state, **keys)
            client.stage = client.task = task
            client.loss = lambda batch, log=batches, loss=client.loss: log.append(batch.x) or loss(batch)
            if not contact:
                client.begin_task()
            if now:
                assert fit(client, message(now, 4)).examples == sum(int((b[:, 0] == task).sum()) for b in batches[::2])
            else:
                client.end_task(parcel(weights=filled(0)))
            assert len(client.memory) <= budget
            assert client.memory.samples(client.shard).x[:, 0].tolist() == list(state.get("origins", []))
        rows = torch.cat(batches)
        assert sorted(rows[rows[:, 0] == task, 1].tolist()) == sorted([*range(count)] * 2)
        assert all((batch[:, 0] < task).sum() <= size for batch in batches)
        assert (batches[0][:, 0] < task).any() == bool(task and budget)


def test_the_memory_keeps_the_samples_far_from_the_boundary():
    model = linear_model()
    nn.init.eye_(model.head.weight)
    client = make_client("ofcl", [[0, 0], [9, 0], [0.1, 0], [7, 0]], [0] * 4, model=linear_model(), train__replay=2)
    fit(client, message(1, 1) | {"weights": Weights.of(model)})
    assert sorted(client.memory.samples(client.shard).x[:, 0].tolist()) == [7, 9]


def test_only_the_later_steps_on_an_image_batch_are_augmented():
    images = torch.rand(3, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    client = make_client("ofcl", images, [0, 1, 0], train__replay=0)
    steps = list(client._steps(client.shard.in_order()))
    assert [torch.equal(step.x, images) for step in steps] == [True, False, False]


def test_warping_follows_its_matrix():
    images = torch.arange(2 * 3 * 16.0).view(2, 3, 4, 4)
    assert augmentations.warp(images, np.eye(3)).allclose(images)
    assert augmentations.warp(images, np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])).allclose(images.rot90(1, (2, 3)))


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 5, 9), (4, 1, 1)])
def test_there_are_twelve_finite_views_of_any_image(shape):
    images = torch.ones(2, *shape)
    for seed in range(10):
        stack = torch.stack(augmentations.twelve_views(images, np.random.default_rng(seed)))
        assert stack.shape == (12, 2, *shape)
        assert stack.isfinite().all()
    assert (images == 1).all()


def test_text_is_perturbed_in_its_features():
    model = Model(nn.EmbeddingBag(5, 4), nn.Linear(4, 2), 4, 4)
    logits = perturbed_logits(model, torch.tensor([[1, 2], [3, 4]]), "text", 5, 0.1, np.random.default_rng(0))
    assert logits.shape == (5, 2, 2)
    assert (logits.std(0) > 0).all()


@pytest.mark.parametrize("keys", [{"method.steps": 0}, {"method.views": 1}, {"method.selection": "entropy"}])
def test_bad_settings(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        make_strategy("ofcl", **keys)


def test_pretraining_is_refused():
    server = make_strategy("ofcl", train__pretrain_epochs=1)
    with pytest.raises(InputError, match="pretrain_epochs=0"):
        method_for("ofcl").check(server.config, server.settings)
