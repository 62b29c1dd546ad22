import math

import numpy as np
import pytest
import torch
from plane import Federation, points, with_other_neighbour
from support import make_strategy, rows, same_state

from hero_flwr.carriers import Prototypes, Reply
from hero_flwr.methods.fedtgp.margin import margin_loss


def upload(client, classes, values):
    return Reply(client, 1, {"prototypes": rows(Prototypes, classes, values)})


@pytest.mark.parametrize(("cap", "margin"), [(100, 4), (2, 2)])
def test_the_margin_is_the_widest_gap_under_a_cap(cap, margin):
    strategy = make_strategy("fedtgp", classes=3, width=1, method__margin_cap=cap, method__server_epochs=1)
    strategy.aggregate([upload(0, [0], [[0]])])
    assert strategy.margin == 0
    strategy.aggregate([upload(0, [0, 1, 2], [[0], [1], [4]]), upload(1, [2], [[6]])])
    assert strategy.margin == pytest.approx(margin)
    strategy.aggregate([upload(0, [1], [[9]])])
    assert strategy.margin == pytest.approx(margin)


@pytest.mark.parametrize(("margin", "loss"), [(0, 0.126928), (2, math.log(2))])
def test_the_loss_on_paper(margin, loss):
    value = margin_loss(torch.zeros(1, 1), torch.tensor([[1.0], [3.0]]), torch.tensor([0]), margin)
    assert value.item() == pytest.approx(loss, abs=1e-6)


def test_the_gradient_is_finite_at_distance_0():
    prototypes = torch.tensor([[1.0, 2.0], [3.0, 0.0]], requires_grad=True)
    margin_loss(prototypes.detach()[:1], prototypes, torch.tensor([0]), 1).backward()
    assert prototypes.grad.isfinite().all()


def test_trained_prototypes_separate_clusters_and_are_no_means():
    torch.manual_seed(0)
    clusters = 3 * np.eye(3, 16) + 0.1 * np.random.default_rng(0).standard_normal((4, 3, 16))
    strategy = make_strategy("fedtgp", classes=3, width=16)
    strategy.aggregate([upload(client, [0, 1, 2], values) for client, values in enumerate(clusters)])
    nearest = np.linalg.norm(clusters[:, :, None] - strategy.table.rows, axis=3).argmin(2)
    assert (nearest == [0, 1, 2]).all()
    assert not np.allclose(strategy.table.rows, clusters.mean(0), atol=0.1)


def test_only_classes_that_were_uploaded_have_a_prototype():
    federation = Federation("fedtgp", [points(0, (0, 1)), points(1, (3,))], classes=4, method__server_epochs=1)
    assert federation.run(clients=[0]).download()["prototypes"].classes.tolist() == []
    assert federation.run(clients=[1]).download(1)["prototypes"].classes.tolist() == [0, 1]
    assert federation.scores().isfinite().all(0).tolist() == [True, True, False, True]


def test_uploads_come_from_the_trained_model_and_reach_the_others():
    first, second = (federation.run() for federation in with_other_neighbour("fedtgp", method__server_epochs=2))
    x, y = first.data[0]
    features = first.client(0).model.features(torch.tensor(x)).detach().numpy()
    means = np.stack([features[y == label].mean(0) for label in (0, 1)])
    assert first.upload()["prototypes"].rows == pytest.approx(means, abs=1e-6)
    assert not same_state(first.run().download(), second.run().download())
