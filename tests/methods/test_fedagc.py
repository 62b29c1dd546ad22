import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel, same_state
from torch import nn
from torch.nn.functional import cross_entropy

from hero_flwr.carriers import Reply, Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.fedagc.gradient_correction import agreeing, centroid_order, reconciled
from hero_flwr.models import Model
from hero_flwr.strategies.families import memory_limit
from hero_flwr.training.vectors import gradient_vector, parameter_vector

ZERO = parcel(weights=Weights.of(linear_model()))


def server(**keys):
    """Its model is the parameter w, at (0, 0), and a buffer."""
    strategy = make_strategy("fedagc", clients=4, **keys)
    strategy.weights, strategy._model = weights([0, 0]), torch.nn.ParameterDict({"w": torch.zeros(2)})
    strategy._model.register_buffer("buffer", torch.zeros(1))
    return strategy


def weights(w, buffer=0):
    return Weights({"w": np.array(w, np.float32), "buffer": np.array([buffer], np.float32)})


def upload(strategy, *models, counts=(1, 1, 1), buffer=0):
    strategy.aggregate([Reply(k, counts[k], parcel(weights=weights(w, buffer))) for k, w in enumerate(models)])
    return [strategy.evaluation_carriers(client)["weights"]["w"].tolist() for client in range(4)]


@pytest.mark.parametrize(
    ("new", "old", "step"),
    [
        ([3, 0], [-0.6, 0.8], [0.3, 0.6]),
        ([3, 0], [0, 1], [1.5, 0.5]),
        ([3, 0], [0, 0], [3, 0]),
        ([0, 0], [0, 1], [0, 1]),
        ([3, 0], [-1, 0], [0, 0]),
    ],
)
def test_the_step_between_two_gradients(new, old, step):
    assert reconciled(torch.tensor(new).float(), torch.tensor(old).float()).tolist() == pytest.approx(step)


def test_the_step_opposes_neither_gradient_and_on_conflict_has_one_relative_error():
    rng = np.random.default_rng(0)
    for new, old in torch.tensor(rng.normal(size=(200, 2, 3)) * 10 ** rng.uniform(-3, 3, (200, 2, 1))):
        step = reconciled(new, old)
        assert min(step @ new, step @ old) >= 0
        if new @ old < 0:
            assert (step - new).norm() / new.norm() == pytest.approx((step - old).norm() / old.norm())


@pytest.mark.parametrize("correct", [True, False])
def test_a_client_steps_between_its_batch_and_its_memory(correct):
    def gradient(x, y):
        model = linear_model()
        cross_entropy(model(torch.tensor(x)), torch.tensor(y)).backward()
        return gradient_vector(model)

    old, new, state = ([[1.0, 0]], [0]), ([[4.0, 1]], [1]), {}
    make_client("fedagc", *old, model=linear_model(), state=state).end_task(ZERO)
    keys = {"train.epochs": 1, "train.lr": 1, "method.correct": correct}
    client = make_client("fedagc", *new, model=linear_model(), state=state, **keys)
    assert fit(client, ZERO).examples == 1
    step = reconciled(gradient(*new), gradient(*old)) if correct else (gradient(*new) + gradient(*old)) / 2
    assert torch.allclose(parameter_vector(client.model), -step)


def test_batch_norm_sees_old_and_new_samples_together():
    model = Model(nn.BatchNorm1d(2, momentum=1), nn.Linear(2, 2), 2, 2)
    carriers, state = parcel(weights=Weights.of(model)), {}
    make_client("fedagc", [[0, 0], [2, 0]], [0, 0], model=model, state=state).end_task(carriers)
    fit(make_client("fedagc", [[4, 0], [6, 0]], [1, 1], model=model, state=state), carriers)
    assert model.extractor.running_mean.tolist() == [3, 0]


def test_with_an_empty_memory_it_trains_as_fedavg():
    clients = (make_client(name, [[1, 0], [0, 2]], [0, 1], model=linear_model()) for name in ("fedagc", "fedavg"))
    assert same_state(*(dict(fit(client, ZERO)) for client in clients))


def test_the_memory_holds_the_samples_nearest_to_each_class_mean():
    x = [[value, 0] for value in (0, 1, 2, 9, 20, 30, 31)]
    client = make_client("fedagc", x, [0, 0, 0, 0, 1, 1, 1], model=linear_model(), train__replay=2)
    client.end_task(ZERO)
    assert sorted(client.memory.samples(client.shard).x[:, 0].tolist()) == [2, 30]
    assert not len(centroid_order(torch.empty(0, 2), torch.empty(0, dtype=torch.long)))


def test_clients_average_with_those_that_agree_and_a_newcomer_gets_the_plain_mean():
    models = upload(server(), [1, 0], [1, 1], [-1, 0], buffer=100)
    assert models == [[1, 0.5], [1, 0.5], [-1, 0], pytest.approx([1 / 3, 1 / 3])]
    assert upload(server(), [1, 0], [1, 1], counts=(1, 3))[0] == [1, 0.75]


def test_updates_start_from_each_clients_own_model_and_an_absent_client_keeps_its_own():
    strategy = server()
    upload(strategy, [1, 0], [1, 1], [-1, 0])
    assert strategy.configure(2)["weights"]["w"].tolist() == [-1, 0]
    assert upload(strategy, [1.5, 0.5], [0.5, 0.5])[:3] == [[1.5, 0.5], [0.5, 0.5], [-1, 0]]


def test_without_groups_all_share_one_model():
    assert upload(server(method__agreement=None), [1, 0], [-2, 0]) == [[-0.5, 0]] * 4


def test_the_extreme_thresholds_and_an_update_of_zero():
    updates = torch.tensor([[1.0, 3], [-1, -3], [0, 0]])
    assert agreeing(updates, -1).all()
    assert (agreeing(updates, 1) == np.eye(3)).all()


def test_bad_settings_and_too_many_models_are_refused(monkeypatch):
    with pytest.raises(InputError, match=r"method\.agreement"):
        server(method__agreement=1.5)
    monkeypatch.setattr(memory_limit, "MAX_HELD", 0)
    with pytest.raises(InputError, match="a model for each client"):
        server()
