import numpy as np
import pytest
import torch
from support import make_strategy
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.families import gradient_matching
from hero_flwr.methods.families.gradient_matching import GradientMatching

DEFAULT = GradientMatching(kappa=0.25, steps=25, lr=25, momentum=0.5)


def server_step(updates, counts=None, **keys):
    """How far the server moves the head's bias, which is all that the clients changed."""
    strategy = make_strategy("fedomg", model__name="mlp", **keys)
    before = strategy.weights.arrays
    changed = [Weights(before | {"head.bias": before["head.bias"] + np.float32(update)}) for update in updates]
    counts = counts or [1] * len(updates)
    strategy.aggregate([Reply(k, counts[k], {"weights": weights}) for k, weights in enumerate(changed)])
    assert all((strategy.weights[name] == before[name]).all() for name in before.keys() - {"head.bias"})
    return strategy.weights["head.bias"] - before["head.bias"]


@pytest.mark.parametrize(
    ("updates", "step"),
    [
        ([(1, 0), (0, 1)], (0.588, 0.588)),
        ([(4, 0), (-1, 1)], (1.149, 0.734)),
        ([(1, 2)], (1.176, 2.353)),
        ([(0, 0), (0, 0)], (0, 0)),
        ([(1, 2), (-1, -2)], (0, 0)),
    ],
)
def test_the_servers_step(updates, step):
    assert server_step(updates) == pytest.approx(step, abs=1e-3)
    assert server_step(updates, method__server_lr=0.5) == pytest.approx(np.array(step) / 2, abs=1e-3)


def test_the_worst_served_client_gets_the_share_and_gains():
    assert DEFAULT.direction(torch.eye(2))[1] == pytest.approx([0.5, 0.5])
    updates = torch.tensor([[4.0, 0], [-1, 1]])
    direction, shares = DEFAULT.direction(updates)
    assert shares == pytest.approx([0, 1], abs=1e-2)
    assert (updates @ updates.mean(0)).min() == -1
    assert (updates @ direction).min() == pytest.approx(-0.415, abs=1e-3)


def test_without_a_radius_it_is_the_uniform_mean():
    assert server_step([(4, 0), (-1, 1)], [1, 99], method__kappa=0) == pytest.approx([1.5, 0.5])


@pytest.mark.parametrize("seed", range(5))
def test_the_step_lies_on_the_ball_in_any_order_and_at_any_scale(seed, monkeypatch):
    monkeypatch.setattr(gradient_matching, "GRAM_COLUMNS", 16)
    updates = torch.randn(2 + seed, 50, generator=torch.Generator().manual_seed(seed)) + 0.5
    direction, mean = DEFAULT.direction(updates)[0], updates.mean(0)
    assert float(((1 + 0.25**2) * direction - mean).norm() / mean.norm()) == pytest.approx(0.25, rel=0.01)
    assert torch.allclose(DEFAULT.direction(1e30 * updates.flip(0))[0] / 1e30, direction, atol=1e-3)


def test_the_solver_is_momentum_sgd_with_a_halving_rate():
    updates = torch.randn(4, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    rows = updates / (updates.square().sum(1) + 1e-4).sqrt().mean()
    mean, logits, velocity = rows.mean(0), torch.zeros(4, dtype=torch.float64, requires_grad=True), 0
    for rate in [0.2] * 30 + [0.1] * 5:
        mixed = logits.softmax(0) @ rows
        value = mixed @ mean + 0.25 * (mean @ mean + 1e-4).sqrt() * (mixed @ mixed + 1e-4).sqrt()
        velocity = 0.5 * velocity + torch.autograd.grad(value, logits)[0]
        logits = logits - rate * velocity
    assert GradientMatching(0.25, 35, 0.2, 0.5).direction(updates)[1] == pytest.approx(logits.softmax(0).tolist())


def test_a_solver_that_overshoots_keeps_its_best_iterate():
    assert GradientMatching(1, 1, 1e6, 0).direction(torch.tensor([[1.0, 0], [0, 1.01]]))[1].tolist() == [0.5, 0.5]


def test_buffers_are_averaged_by_samples_and_frozen_parameters_stay(monkeypatch):
    def model():
        norm = nn.BatchNorm1d(1)
        norm.weight.requires_grad = False
        return norm

    monkeypatch.setattr("hero_flwr.strategies.base.Strategy.new_model", lambda self: model())
    strategy, replies = make_strategy("fedomg"), []
    for client, (count, mean) in enumerate([(1, 0), (3, 400)]):
        changes = {"running_mean": np.float32([mean]), "bias": np.float32([1])}
        replies.append(Reply(client, count, {"weights": Weights(strategy.weights.arrays | changes)}))
    strategy.aggregate(replies)
    found = [strategy.weights[name].item() for name in ("running_mean", "bias", "weight")]
    assert found == pytest.approx([300, 1.176, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("key", "value"), [("kappa", -1), ("server_lr", 0), ("solver_steps", -1), ("solver_lr", 0), ("solver_momentum", 1)]
)
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_strategy("fedomg", **{f"method.{key}": value})
