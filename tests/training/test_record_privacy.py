"""DP-SGD and noisy class means: one record moves a sum by at most the clip, and the noise is what is stated."""

import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch import nn
from torch.nn.functional import cross_entropy

from hero_flwr import InputError
from hero_flwr.config import TrainSettings
from hero_flwr.training.clipped_gradients import ClippedGradients
from hero_flwr.training.data import Shard
from hero_flwr.training.optimizers import SGD
from hero_flwr.training.private_draws import Draws
from hero_flwr.training.record_privacy import RecordPrivacy, Release


def shard(*shape, classes=3):
    return Shard(torch.randn(*shape), torch.arange(shape[0]) % classes, nn.Identity())


def summed(model, data, limit, loss=None, skip=0):
    """The flat sum, and how many of the ways under vmap were left."""
    gradients = ClippedGradients([model], loss or (lambda batch: cross_entropy(model(batch.x), batch.y)), limit)
    del gradients.ways[:skip]
    sums = gradients.summed(data, torch.arange(len(data)), None)
    return torch.cat([part.flatten() for part in sums.values()]), len(gradients.ways)


def mechanism(noise=1.0, clip=1.0, mean_clip=1.0, draws=None, **train):
    return RecordPrivacy(TrainSettings(**train), clip, mean_clip, noise, draws or Draws(b"k", False))


class Centred(nn.Module):
    """It mixes the samples of a batch."""

    def forward(self, x):
        return 5 * x - 4 * x.mean(0)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else 2 * x


class Remembering(nn.Module):
    last = 0.0

    def forward(self, x):
        self.last = float(x.sum())
        return x

    def get_extra_state(self):
        return {"last": self.last}


class Noiseless(Draws):
    def noised(self, values, deviation):
        self.exact, self.deviation = values.clone(), deviation
        return values


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("skip", [0, 1, 2])
def test_each_way_gives_the_clipped_sum_of_opacus(skip):
    opacus = pytest.importorskip("opacus")
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.GroupNorm(1, 2), nn.Flatten(), nn.Linear(8, 5), nn.ReLU())
    model, data = model.append(nn.Linear(5, 3, bias=False)), shard(9, 1, 4, 4)
    theirs = opacus.GradSampleModule(copy.deepcopy(model))
    cross_entropy(theirs(data.x), data.y).backward()
    each = torch.cat([parameter.grad_sample.flatten(1) for parameter in theirs.parameters()], dim=1)
    limit = float(each.norm(dim=1).median())
    found, ways = summed(model, data, limit, skip=skip)
    assert ways == 2 - skip
    assert torch.allclose(found.float(), (limit / each.norm(dim=1)).clamp(max=1) @ each, atol=1e-4)


def test_a_way_that_would_miss_a_gradient_is_given_up():
    layer, data = nn.Linear(3, 3), shard(6, 3)
    weight = layer.weight
    cases = [
        (nn.Sequential(layer, nn.Tanh(), layer), lambda: 0, 1),
        (layer, lambda: layer.weight.square().sum(), 1),
        (layer, lambda: weight.square().sum(), 0),
        (nn.Sequential(layer, Branching()), lambda: 0, 0),
    ]
    for model, penalty, left in cases:

        def loss(batch, model=model, penalty=penalty):
            return cross_entropy(model(batch.x), batch.y) + penalty()

        found, ways = summed(model, data, 1.0, loss)
        assert ways == left
        assert torch.allclose(found, summed(model, data, 1.0, loss, skip=2)[0], atol=1e-5)


@settings(max_examples=30, deadline=None)
@given(st.floats(width=32), st.floats(0.01, 10), st.integers(0, 2))
def test_no_record_moves_the_gradients_or_the_class_sums_by_more_than_the_clip(value, limit, skip):
    model, data = nn.Sequential(nn.Linear(4, 4), Centred(), nn.Linear(4, 3)), shard(7, 4)
    data.x[-1] = value
    sums = [summed(model, part, limit, skip=skip)[0] for part in (data, data[:-1])]
    assert (sums[0] - sums[1]).norm() <= limit * (1 + 1e-5)
    tables = []
    for part in (data, data[:-1]):
        mechanism(mean_clip=limit, draws=(draws := Noiseless(b"", False))).class_means(model, model, part, range(3), 3)
        tables.append(draws.exact)
    assert (tables[0] - tables[1]).norm() <= 1 + 1e-5


def test_a_step_has_noise_of_the_stated_deviation_also_where_no_gradient_arrives():
    used, unused, data = nn.Linear(2, 3), nn.Linear(200, 200, bias=False), shard(40, 2)
    before, private = unused.weight.detach().clone(), mechanism(noise=3.0, clip=0.5, batch_size=10)
    optimizer = SGD([*used.parameters(), unused.weight], 1.0)
    private.descend([used, unused], data, 1, lambda batch: cross_entropy(used(batch.x), batch.y), optimizer)
    assert private.releases == [Release(0.25, 3.0, 4)]
    standard = (unused.weight.detach() - before).flatten() / (3.0 * 0.5 * math.sqrt(4) / 10)
    assert float(standard.std()) == pytest.approx(1, abs=0.015)
    assert stats.kstest(standard.numpy(), "norm").pvalue > 0.01


def test_batches_are_poisson_samples(monkeypatch):
    model, chosen, original = nn.Linear(2, 3), [], ClippedGradients.summed

    def noting(self, data, index, augment):
        chosen.append(np.isin(np.arange(len(data)), index))
        return original(self, data, index[:0], augment)

    monkeypatch.setattr(ClippedGradients, "summed", noting)
    mechanism(batch_size=10).descend([model], shard(50, 2), 200, None, SGD(model.parameters(), 0.0))
    sizes = np.sum(chosen, axis=1)
    assert len(sizes) == 1000
    assert (sizes.mean(), sizes.var()) == (pytest.approx(10, rel=0.03), pytest.approx(50 * 0.2 * 0.8, rel=0.15))
    assert np.sum(np.reshape(chosen, (200, 5, 50)), axis=1).max() > 1  # an epoch is no permutation


def test_class_means_are_the_clipped_means_with_the_noise_that_is_counted():
    data = Shard(torch.tensor([[3.0, 4.0], [0.0, 1.0]]).repeat(20, 1), torch.ones(40, dtype=torch.long), nn.Identity())
    private = mechanism(noise=0.5, mean_clip=2.5, draws=Noiseless(b"", False), batch_size=10, epochs=1)
    classes, means = private.class_means(nn.Identity(), nn.Identity(), data, [0, 1], 2)
    assert (classes.tolist(), means[0].tolist()) == ([1], pytest.approx([0.75, 1.5], abs=1e-4))
    assert private.releases == [Release(1.0, 1.0, 1)]
    assert (private.draws.deviation, private.draws.exact.shape) == (1.0, (2, 3))


def test_whether_a_class_has_a_row_is_decided_by_its_noisy_count():
    data = shard(10, 2, classes=1)
    tries = [mechanism(draws=Draws(bytes([n]), False), batch_size=10, epochs=1) for n in range(20)]
    assert {len(private.class_means(nn.Identity(), nn.Identity(), data, [0], 2)[0]) for private in tries} == {0, 1}


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (nn.BatchNorm1d(2), "BatchNorm"),
        (nn.InstanceNorm1d(2, track_running_stats=True), "changes its own"),
        (Remembering(), "changes its own"),
    ],
)
def test_a_model_that_keeps_something_of_its_samples_is_refused(layer, cause):
    model = nn.Sequential(layer, nn.Flatten(), nn.Linear(6, 3))
    with pytest.raises(InputError, match=cause):
        mechanism().descend(
            [model], shard(4, 2, 3), 1, lambda b: cross_entropy(model(b.x), b.y), SGD(model.parameters(), 0.1)
        )


def test_under_a_secret_other_values_get_other_noise():
    def noise(value, is_secret):
        return Draws(b"k", is_secret).noised(torch.full((2000,), value), 1.0) - value

    assert torch.equal(noise(1.0, True), noise(1.0, True))
    assert abs(np.corrcoef(noise(1.0, True), noise(1.0001, True))[0, 1]) < 0.1
    assert torch.allclose(noise(1.0, False), noise(2.0, False))
