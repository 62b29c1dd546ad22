import numpy as np
import pytest
import torch
from plane import filled, with_other_neighbour
from support import fit, linear_model, make_client, make_strategy, rows, same_state
from torch import nn

from hero_flwr.carriers import CarrierError, Prototypes, Reply, Weights
from hero_flwr.errors import RunError
from hero_flwr.models import Model
from hero_flwr.streams import Task


def upload(client, classes, values):
    return Reply(client, 1, {"prototypes": rows(Prototypes, classes, values)})


def with_zero_head(**keys):
    strategy = make_strategy("fedgh", **keys)
    filled(Weights.of(strategy.head), 0).load_into(strategy.head)
    return strategy


def test_one_server_step_on_paper():
    strategy = with_zero_head()
    strategy.aggregate([upload(0, [0], [[1, 0]])])
    head = strategy.configure(0)["head"]
    assert head["weight"] == pytest.approx(np.array([[0.005, 0], [-0.005, 0]]))
    assert head["bias"] == pytest.approx([0.005, -0.005])


def test_the_upload_is_the_mean_of_every_sample_and_no_head():
    x, y = [[0, 0], [2, 4], [7, 7]], [0, 0, 1]
    keys = {"train.batch_size": 2, "train.drop_last": True, "train.shuffle": False}
    client = make_client("fedgh", x, y, classes=3, model=linear_model(classes=3), **keys)
    reply = fit(client, {"head": Weights.of(client.model.head)})
    assert same_state(dict(reply), {"prototypes": rows(Prototypes, [0, 1], [[1, 2], [7, 7]])})


def test_another_client_changes_the_download():
    first, second = (federation.run(2) for federation in with_other_neighbour("fedgh"))
    assert not same_state(first.download()["head"], second.download()["head"])


def test_the_pass_for_means_changes_nothing():
    model = Model(nn.BatchNorm1d(2), nn.Linear(2, 2), 2, 2)
    before = Weights.of(model)
    means = make_client("fedgh", torch.tensor([[0, 0], [2, 4]]), [0, 0], model=model).send()["prototypes"]
    assert means.rows[0] == pytest.approx([1, 2], abs=1e-4)
    assert same_state(Weights.of(model), before)


def test_classes_that_nobody_has_seen_are_masked():
    strategy = with_zero_head(classes=3)
    strategy.plan.tasks[0] = Task((0, 1))
    strategy.aggregate([upload(0, [0], [[1, 0]])])
    assert strategy.head.bias.tolist() == pytest.approx([0.005, -0.005, 0])
    with pytest.raises(CarrierError, match="a prototype of a class that no client has seen"):
        strategy.check_reply("train", upload(1, [2], [[1, 0]]))


@pytest.mark.parametrize("keep", [False, True])
def test_kept_uploads_defend_an_absent_class(keep):
    strategy = with_zero_head(method__keep_uploads=keep)
    strategy.aggregate([upload(0, [0], [[1, 0]])])
    before = strategy.head.weight[0, 0].item()
    strategy.aggregate([upload(0, [1], [[0, 1]])])
    assert (strategy.head.weight[0, 0].item() > before) == keep


def test_divergence_names_the_server_rate():
    with pytest.raises(RunError, match=r"method\.server_lr"):
        with_zero_head(method__server_lr=1e30).aggregate([upload(0, [0], [[1e30, 0]])])
