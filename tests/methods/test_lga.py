import numpy as np
import pytest
import torch
from plane import constant_model
from proxied import client_in_stage, number_of, play_stage, recorded, server, whole_batch
from support import fit, linear_model, make_client, parcel

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, CarrierError, Reply, Weights
from hero_flwr.methods.lga.feature_noise import bounded_noise
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns


def weights(client, gaps):
    return client.weights(torch.tensor(gaps), whole_batch(client)).tolist()


def spreads(*answers):
    """An exchange in which each client answers with a (total, classes)."""
    forms = [Arrays.of(total=np.float32(total), classes=np.int32(classes)) for total, classes in answers]
    return lambda name, requests: [Reply(client, 0, {"spread": form}) for client, form in enumerate(forms)]


def features(seed=0):
    x = torch.tensor(np.random.default_rng(seed).normal(0, 2, (41, 2)), dtype=torch.float32)
    return Shard(x, torch.tensor([0] * 20 + [1] * 20 + [2]), torch.nn.Identity())


@pytest.mark.parametrize(("method", "expected"), [("lga", [4 / 3, 2 / 3]), ("glfc", [1.6, 0.4])])
def test_the_exponent_softens_the_weights(method, expected):
    client = client_in_stage(method, 1, [[0], [1]], np.zeros((2, 2)), [1, 1])
    assert weights(client, [0.64, 0.16]) == pytest.approx(expected)


def test_weights_are_normalised_in_each_of_the_clients_own_tasks_and_clipped():
    tasks, keys = [[4, 0], [1, 3], [2]], {"classes": 5, "state": {}, "model": linear_model(classes=5)}
    for stage in (0, 1):
        client = client_in_stage("lga", stage, tasks, np.ones((2, 2)), tasks[stage], **keys)
        client.end_task(parcel(weights=Weights.of(client.model)))
    client = client_in_stage("lga", 2, tasks, [[0, 0]], [2], **keys)
    assert whole_batch(client).y.tolist() == [2, 0, 4, 1, 3]
    assert weights(client, [0.3, 0.001, 0.008, 0.216, 0.512]) == pytest.approx([1, 0.5, 1.6, 0.72, 1.28], abs=1e-5)
    crowd = client_in_stage("lga", 1, [[0], [1]], np.zeros((9, 2)), [1] * 9)
    assert weights(crowd, [1.0] + [0.0] * 8) == [5] + [0.5] * 8


def test_the_distillation_term_is_weighted_too():
    model = linear_model()
    model.head.weight.data = torch.eye(2)
    x, old = [[0, 3], [1, -2]], ([[2, 0]], [0])
    client = client_in_stage("lga", 1, [[0], [1]], x, [1, 1], old, model=model, method__lam=3)
    batch = whole_batch(client)
    own = client.loss(batch).item()
    assert own != pytest.approx(torch.nn.BCEWithLogitsLoss()(batch.x, client.columns.one_hot(batch.y)).item())
    client.teacher, client.known = (lambda x: 200 * client.columns.one_hot(batch.y) - 100), frozenset([0])
    assert client.loss(batch).item() == pytest.approx(2 * 3 * own)
    client.teacher = constant_model([0, 0])
    assert client.loss(batch).item() != pytest.approx(2 * 3 * own)


def test_early_rounds_cannot_give_the_teacher():
    strategy = server("lga", rounds=10, exchange=spreads())
    sent = play_stage(strategy, lambda number, _: {3: 99, 6: 95, 8: 90}.get(number, 10))
    assert (number_of(sent["teacher"]), number_of(sent["weights"])) == (8, 10)
    assert recorded(strategy, "monitor_accuracy") == [10, 90, 10, 10]


@pytest.mark.parametrize("radius", [0.01, 0.15, 1e6])
def test_each_feature_gives_five_copies_within_the_bound(radius):
    data = features()
    copies = server("lga", method__radius=radius).noisy_copies(data)
    assert torch.equal(copies.y, data.y.repeat_interleave(5))
    lengths = (copies.x - data.x.repeat_interleave(5, 0)).square().sum(1)
    for label in (0, 1):
        bound = 0.1 * data.x[data.y == label].var(0).square().sum()
        assert 0 < lengths[copies.y == label].min() <= lengths[copies.y == label].max() <= bound * 1.0001
    assert not lengths[copies.y == 2].any()  # one image has no variance


def test_the_noise_has_the_radius_times_the_squared_variance_as_its_deviation():
    data = features()[:20]
    copies = server("lga", method__radius=0.001, method__copies=200).noisy_copies(data)
    noise = copies.x - data.x.repeat_interleave(200, 0)
    assert noise.std(0).tolist() == pytest.approx((0.001 * data.x.var(0).square()).tolist(), rel=0.05)


def test_a_long_draw_is_redrawn_before_it_is_scaled():
    assert (np.square(bounded_noise(np.ones(1), 200, 1, np.random.default_rng(0))) < 0.9999).all()


def test_without_noise_the_score_is_the_accuracy():
    data, model, columns = features(), linear_model(classes=3), Columns([0, 1], 3, torch.device("cpu"))
    model.head.weight.data = torch.tensor([[1.0, 0], [0, 1], [9, 9]])
    accuracy = 100 * count_correct(model, data, columns) / len(data)
    assert server("lga", method__radius=0).score(model, data, columns) == pytest.approx(accuracy)
    assert server("lga", method__radius=9).score(model, data, columns) != pytest.approx(accuracy)


def test_a_client_reports_the_spread_of_classes_with_two_samples():
    client = make_client("lga", [[0, 0], [2, 4], [7, 7]], [0, 0, 1], model=linear_model())
    spread = fit(client, {"weights": Weights.of(client.model)}, "spread")["spread"]
    assert (spread["total"], spread["classes"]) == (5, 1)  # the variances are 2 and 8


@pytest.mark.parametrize(("answers", "radius"), [([(10, 2), (2, 1)], 2), ([(0, 0), (0, 0)], 0.15)])
def test_the_radius_is_measured_after_the_first_stage_only(answers, radius):
    strategy = server("lga", exchange=spreads(*answers))
    strategy.end_stage()
    strategy._context.stage, strategy._context.exchange = 1, None
    strategy.end_stage()
    assert [strategy.radius] == recorded(strategy, "radius") == [radius]


@pytest.mark.parametrize("answer", [(-1, 1), (1, -1), (1, 3)])
def test_an_impossible_spread_is_refused(answer):
    with pytest.raises(CarrierError, match="a negative spread, or an impossible number"):
        server("lga", exchange=spreads((1, 1), answer)).end_stage()


def test_clips_out_of_order_are_refused(run):
    with pytest.raises(InputError, match=r"method\.min_weight is above method\.max_weight"):
        run(method__name="lga", method__min_weight=6)
