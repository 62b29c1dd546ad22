import numpy as np
import pytest
import torch
from support import linear_model

from hero_flwr.training.data import Shard
from hero_flwr.training.herding import herd, herding_order


def shard(x, y):
    return Shard(torch.tensor(x, dtype=torch.float32).view(-1, 2), torch.tensor(y).long(), torch.nn.Identity())


def test_picks_on_paper():
    """μ = 4. After 5, the pair with 1 has the mean 3 and that with 2 has 3.5; then 8 gives 5, and 1 gives 8/3."""
    assert herd(np.array([[1.0], [2], [5], [8]]), 9).tolist() == [2, 1, 3, 0]


@pytest.mark.parametrize("seed", range(5))
def test_each_pick_brings_the_mean_closest(seed):
    features = np.random.default_rng(seed).standard_normal((12, 3))
    picks = herd(features, 8).tolist()
    for j, pick in enumerate(picks):
        distances = np.linalg.norm(features.mean(0) - (features[picks[:j]].sum(0) + features) / (j + 1), axis=1)
        distances[picks[:j]] = np.inf
        assert pick == distances.argmin()


def test_equal_samples_are_not_picked_twice():
    assert sorted(herd(np.ones((4, 2)), 4)) == [0, 1, 2, 3]


def test_classes_are_herded_apart_and_by_direction():
    data = shard([[1, 0], [5, 5], [90, 90], [0, 1]], [0, 3, 0, 0])
    assert herding_order(linear_model(), data, 1).tolist() == [2, 1]
    assert sorted(herding_order(linear_model(), data, 9)) == [0, 1, 2, 3]
    assert herding_order(linear_model(), shard([], []), 9).tolist() == []
