import math

import pytest
import torch
from plane import Federation, batch, points, with_other_neighbour
from support import fit, linear_model, make_client, make_strategy, parcel, rows, same_state
from torch import nn

from hero_flwr.carriers import Arrays, Prototypes, Reply


def upload(client, samples, label, row):
    return Reply(
        client, samples, {"prototypes": rows(Prototypes, [label], [row]), "counts": Arrays.of(counts=[samples])}
    )


@pytest.mark.parametrize(("weighting", "mean"), [("equal", 1), ("counts", 0.2)])
def test_the_mean_is_plain_unless_asked(weighting, mean):
    strategy = make_strategy("fedproto", method__weighting=weighting)
    strategy.aggregate([upload(0, 90, 0, [0, 0]), upload(1, 10, 0, [2, 2])])
    assert strategy.table.rows[0] == pytest.approx([mean, mean])


def test_an_absent_class_keeps_its_prototype():
    strategy = make_strategy("fedproto", classes=3)
    strategy.aggregate([upload(0, 1, 2, [1, 2])])
    strategy.aggregate([upload(1, 1, 0, [3, 4])])
    assert same_state(strategy.table, rows(Prototypes, [0, 2], [[3, 4], [1, 2]]))


def test_a_sample_without_a_prototype_still_counts_in_the_batch():
    client = make_client("fedproto", *points(0), model=linear_model())
    client.receive(parcel(prototypes=rows(Prototypes, [0], [[0, 0]])))
    assert client.loss(batch([[1, 0], [5, 5]], [0, 1])).item() == pytest.approx(math.log(2) + 2.5)


def test_the_upload_is_the_class_mean():
    client = make_client("fedproto", [[0, 0], [2, 4]], [1, 1], model=linear_model())
    sent = fit(client, {"prototypes": Prototypes.empty(2)})
    assert same_state(dict(sent), {"prototypes": rows(Prototypes, [1], [[1, 2]])})


def test_the_nearest_prototype_predicts_whatever_the_head():
    client = make_client("fedproto", *points(0, (0,)), classes=3, model=linear_model(classes=3))
    predictor = client.predictor(parcel(prototypes=rows(Prototypes, [0, 1], [[3, 0], [0, 2]])))
    x = torch.tensor([[0.1, 2.1], [2.5, 0], [0, 0]])  # the last is where a zero row for class 2 would lie
    assert predictor(x).argmax(1).tolist() == [1, 0, 1]
    nn.init.normal_(client.model.head.weight, std=100)
    assert predictor(x).argmax(1).tolist() == [1, 0, 1]
    assert client.predictor(parcel(prototypes=Prototypes.empty(2))) is client.model


def test_without_the_pull_it_is_local_training():
    data = [points(0), points(1)]
    unpulled = Federation("fedproto", data, method__lam=0).run(3)
    assert same_state(unpulled.weights(), Federation("local", data).run(3).weights())


def test_another_client_matters_from_round_2():
    first, second = (federation.run() for federation in with_other_neighbour("fedproto"))
    assert same_state(first.weights(), second.weights())
    assert not same_state(first.run().weights(), second.run().weights())
