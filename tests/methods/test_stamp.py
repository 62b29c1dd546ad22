import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel
from torch import nn

from hero_flwr import InputError, trees
from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.families.gradient_matching import GradientMatching

START = Weights.of(linear_model())


def client_at(stage, x, y, state, model=None, **keys):
    keys = {"stream.tasks": 9, "train.replay": 10, **keys}
    client = make_client("stamp", x, y, model=model or linear_model(), state=state, **keys)
    client.stage = stage
    return client


def after(*tasks, **keys):
    """The state of a client that has finished these tasks, saved and read again after each."""
    state = {}
    for stage, (x, y) in enumerate(tasks):
        client_at(stage, x, y, state, **keys).end_task(parcel(weights=START))
        state = trees.loads(trees.dumps(state), "state")
    return state


def test_the_server_matches_and_ignores_the_counts():
    strategy = make_strategy("stamp", model__name="mlp")
    before = strategy.weights.arrays
    changed = [Weights(before | {"head.bias": before["head.bias"] + np.float32(d)}) for d in [(1, 0), (0, 2)]]
    strategy.aggregate([Reply(0, 2, {"weights": changed[0]}), Reply(1, 500, {"weights": changed[1]})])
    assert strategy.weights["head.bias"] - before["head.bias"] == pytest.approx([0.7336, 0.9412], abs=1e-3)


@pytest.mark.parametrize(("kappa", "factor"), [(0.25, 1.176), (0, 1)])
def test_identical_updates_are_only_scaled(kappa, factor):
    direction, _ = GradientMatching(kappa, 25, 25, 0.1).direction(torch.tensor([[1.0, -2]] * 3))
    assert direction.tolist() == pytest.approx([factor, -2 * factor], abs=1e-3)


def test_on_its_first_task_a_client_scales_fedavgs_update():
    plain = fit(make_client("fedavg", [[1, 0]], [0], model=linear_model()), {"weights": START})["weights"]
    scaled = fit(client_at(0, [[1, 0]], [0], {}, method__client_lr=2), {"weights": START})["weights"]
    assert scaled["head.weight"] == pytest.approx(2 * 1.176 * plain["head.weight"], rel=2e-3)


@pytest.mark.parametrize(
    ("old_tasks", "kappa", "upload"), [([(-1, 2)], 0.25, (0.7336, 0.9412)), ([(-1, 2), (2, 4)], 0, (4 / 3, 2))]
)
def test_each_finished_task_continues_from_the_current_one(old_tasks, kappa, upload):
    """A step on the sample x adds x to the bias. The current task is (1, 0), so (−1, 2) leads to (0, 2)."""
    keys = {"train.lr": 1, "train.epochs": 1, "method.client_kappa": kappa}
    client = client_at(len(old_tasks), [[1, 0]], [0], after(*(([x], [0]) for x in old_tasks)), **keys)
    client.loss = lambda batch: -(batch.x @ client.model.head.bias).sum()
    reply = fit(client, {"weights": START})
    assert list(reply) == ["weights"]
    assert reply["weights"]["head.bias"] == pytest.approx(upload, abs=2e-3)
    assert (reply.examples, client.metrics["loss"]) == (1 + len(old_tasks), 0)


def test_the_upload_depends_on_the_coreset_and_its_epochs_and_on_no_other_old_sample():
    def upload(old, **keys):
        state = after((old, [0] * len(old)), **{"train.replay": 1})
        return fit(client_at(1, [[0, 1]], [1], state, **keys), {"weights": START})["weights"]["head.weight"].tolist()

    assert upload([[3, 1], [2, 2], [1, 3]]) == upload([[2, 2]])
    assert upload([[2, 2]]) != upload([[3, 1]])
    assert upload([[2, 2]]) == upload([[2, 2]], method__coreset_epochs=2) != upload([[2, 2]], method__coreset_epochs=3)


@pytest.mark.parametrize("seed", range(5))
def test_coresets_share_the_budget_and_never_mix_tasks_with_the_same_classes(seed):
    rng = np.random.default_rng(seed)
    tasks = [([[t, rng.random()] for _ in range(n)], rng.integers(2, size=n)) for t, n in enumerate([2, 9, 0, 7])]
    tasks = [(np.reshape(x, (-1, 2)), y) for x, y in tasks]
    coresets = client_at(4, [[0, 0]], [0], after(*tasks)).coresets()
    assert [set(coreset.x[:, 0].tolist()) for coreset in coresets] == [{0}, {1}, {3}]
    assert sum(map(len, coresets)) == 10


def test_statistics_are_the_mean_over_the_tasks():
    model = linear_model()
    model.extractor = nn.BatchNorm1d(2, momentum=1)
    client = client_at(1, [[1, 0], [3, 0]], [0, 1], after(([[0, 4], [0, 8]], [0, 1])), model)
    assert fit(client, {"weights": Weights.of(model)})["weights"]["extractor.running_mean"].tolist() == [1, 3]


def test_nothing_is_kept_without_a_budget_or_after_the_last_stage():
    assert after(([[1, 0]], [0]), **{"train.replay": 0}) == after(([[1, 0]], [0]), **{"stream.tasks": 1}) == {}


@pytest.mark.parametrize(
    ("key", "value"), [("client_kappa", -1), ("client_lr", 0), ("coreset_epochs", 0), ("client_solver_momentum", 1)]
)
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_strategy("stamp", **{f"method.{key}": value})
