import math

import numpy as np
import pytest
import torch
from inverting import SHAPE, pupil, server, whole
from support import fit, make_client, same_state

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, Weights
from hero_flwr.config.base import source_of
from hero_flwr.methods.can import CANSettings
from hero_flwr.methods.can.expert_synthesis import allocation, class_hits, expertise
from hero_flwr.methods.target import TargetSettings
from hero_flwr.streams import Plan, Task
from hero_flwr.training.losses import Columns


def always(strategy, label):
    """A model that predicts `label`, whatever it sees."""
    model = strategy.new_model()
    model.head.bias.data[label] = 50
    return Weights.of(model)


def after_a_stage(orders=([0, 1], [0, 1], [0, 1]), **keys):
    """Client 0 is the expert of class 0, client 1 that of class 1, and client 2 took no part."""
    strategy = server("can", **keys)
    strategy._context.plan = Plan("0123", [], strategy.plan.tasks, orders, [[[0]]] * 3)
    for k, scores in enumerate([[0.9, 0.1, -1, -1], [0.2, 0.8, -1, -1]]):
        strategy.uploads[k] = always(strategy, k), np.array(scores)
    return strategy


def advance(strategy):
    strategy.end_stage()
    strategy._context.stage += 1
    return strategy


@pytest.fixture(scope="module")
def strategy():
    return advance(after_a_stage())


def test_a_perfect_score_on_two_samples_does_not_win():
    few, many = expertise(np.array([[2, 0], [2, 0]])), expertise(np.array([[90, 0], [100, 3]]))
    assert [*few, *many] == pytest.approx([0.5, -1, 0.882, 0], abs=1e-3)
    strategy = server("can")
    assert strategy.experts() == {}
    strategy.uploads = {k: (None, np.array([*scores, -1, 1])) for k, scores in enumerate([few, many])}
    assert strategy.experts() == {1: [0, 1]}  # nobody has reported training on class 3


def test_hits_count_predictions_among_the_columns():
    logits = torch.tensor([[1.0, 0, 9], [1, 0, 9], [0, 1, 9]])
    hits = class_hits(logits, torch.tensor([0, 1, 1]), Columns([0, 1], 3, torch.device("cpu")))
    assert hits.tolist() == [[1, 1, 0], [1, 2, 0]]


def test_allocation_on_paper():
    assert allocation(np.array([0.6, 0.2, 0]), 10).tolist() == [6, 3, 1]
    assert allocation(np.zeros(3), 10).tolist() == [4, 3, 3]
    assert allocation(np.array([0.1, 0, 0.9]), 2).tolist() == [1, 0, 1]


def test_any_allocation_fills_the_buffer_and_favours_what_is_forgotten():
    rng = np.random.default_rng(0)
    for _ in range(200):
        forgetting, size = rng.integers(0, 4, rng.integers(1, 9)) / 3, int(rng.integers(1, 40))
        counts = allocation(forgetting, size)
        assert counts.sum() == size
        assert counts.min() >= (size >= len(counts))
        assert (counts[:, None] >= counts)[forgetting[:, None] > forgetting].all()


def test_each_client_is_sent_most_of_what_it_forgets(strategy):
    pool = strategy.pool
    label_of = {image.tobytes(): label for image, label in zip(pool["images"], pool["labels"], strict=True)}
    for client, counts in enumerate([[1, 15], [15, 1], [8, 8]]):
        buffer = strategy.configure(client)["buffer"]
        assert np.bincount([label_of[image.tobytes()] for image in buffer["images"]]).tolist() == counts
        assert buffer["images"].dtype == np.uint8
        assert buffer.version == "1"  # so it is sent once in this stage
    assert not strategy.uploads


@pytest.mark.parametrize("weight", [0, 1])
def test_the_expert_steers_the_generator(weight):
    def gradient(swapped):
        strategy = after_a_stage(method__w_expert=weight)
        if swapped:
            strategy.uploads[0] = strategy.uploads[1][0], strategy.uploads[0][1]
        synthesis = strategy.synthesis()
        labels = synthesis.begin_round()[0]
        synthesis.generator_loss(synthesis.generate(labels), labels)[0].backward()
        return synthesis.adapted.linear.weight.grad

    assert torch.equal(gradient(False), gradient(True)) == (weight == 0)


@pytest.mark.parametrize("softmax", ["joint", "split"])
def test_the_first_stage_is_fedavg(softmax):
    x, y, carriers = np.random.default_rng(0).standard_normal((6, *SHAPE)), [0, 1] * 3, server("can").configure(0)
    shared = {"model.name": "cnn-bn", "model.feature_dim": 64, "train.momentum": 0.9, "train.weight_decay": 0}
    shared |= {"train.lr": 0.1, "train.batch_size": 4, "classes": 4, "seen": [0, 1]}
    ours = fit(make_client("can", x, y, **shared, method__softmax=softmax), carriers)
    assert list(carriers) == ["weights"]
    assert same_state(ours["weights"], fit(make_client("fedavg", x, y, **shared), carriers)["weights"])
    assert ours["hits"]["hits"][1].tolist() == [3, 3, 0, 0]
    for name, form in server("can").expected("train").items():
        ours[name].check_like(form)


def test_a_buffer_holds_no_class_that_its_client_has_not_met():
    orders = [[0, 1], [0, 0], [1, 1]]
    strict, shared = advance(after_a_stage(orders)), advance(after_a_stage(orders, method__client_mask="shared"))
    assert strict.buffer(0)["classes"].tolist() == [0, 1]
    assert strict.buffer(1) is strict.buffer(2) is shared.buffer(1) is None
    assert shared.buffer(2)["classes"].tolist() == [0, 1]


def test_a_class_keeps_its_images_until_it_is_trained_again():
    strategy = advance(after_a_stage())
    before, strategy.limits = strategy.pool, np.array([[-1], [3]], np.float32)
    strategy.uploads = {2: (strategy.weights, np.array([-1, 0.5, -1, -1]))}
    strategy.end_stage()
    old, new = ([pool["images"][pool["labels"] == c] for c in (0, 1)] for pool in (before, strategy.pool))
    assert np.abs(new[0] - old[0] / 2).max() <= 0.5  # the same inputs, in a range twice as wide
    assert (len(old[1]), len(new[1])) == (8, 16)
    assert list(strategy.forgetting) == [2]


def test_no_pool_is_made_where_no_class_can_be_old():
    strategy = after_a_stage()
    strategy._context.plan = Plan("0123", [], [Task((0, 1))] * 2, [[0, 1]] * 3, [[[0]]] * 2)
    assert advance(strategy).pool is None


@pytest.mark.parametrize(("softmax", "columns"), [("joint", 4), ("split", 2)])
def test_the_loss_on_paper(strategy, softmax, columns):
    carriers = dict(strategy.configure(0))
    logits = np.tile(np.float32([2 * math.log(3), 0]), (16, 1))  # 3/4 and 1/4 at T = 2
    carriers["buffer"] = Arrays(carriers["buffer"].arrays | {"logits": logits})
    client = pupil("can", carriers, method__softmax=softmax, method__alpha=3)
    for parameter in client.model.head.parameters():
        parameter.data.zero_()
    loss = client.loss(whole(client))
    loss.backward()
    assert loss.item() == pytest.approx(4 * math.log(columns))
    old = client.model.head.bias.grad[:2]
    assert (old[1] - old[0]).item() == pytest.approx(3 * (3 / 4 - 1 / 4) / 2)


def test_inherited_settings_cite_targets_code():
    assert source_of(CANSettings.model_fields["w_bn"]) == "TARGET's code"
    assert source_of(TargetSettings.model_fields["w_bn"]) == "the official code"


@pytest.mark.parametrize(("name", "value"), [("buffer_size", 0), ("w_expert", -1), ("warmup", 9), ("softmax", "x")])
def test_bad_settings(name, value):
    with pytest.raises(InputError, match=name):
        server("can", **{f"method__{name}": value})


def test_too_many_models_are_refused(monkeypatch):
    monkeypatch.setattr("hero_flwr.strategies.families.memory_limit.MAX_HELD", 1000)
    with pytest.raises(InputError, match=r"a model for each client.*fewer clients"):
        server("can")
