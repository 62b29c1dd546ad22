import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fit, linear_model, make_client
from torch import nn

from hero_flwr.config import TrainSettings
from hero_flwr.training import loop
from hero_flwr.training.data import Shard, batch_sizes, crop_and_flip
from hero_flwr.training.memory import ReplayMemory
from hero_flwr.training.optimizers import SGD, learning_rate


def shard_of(labels, start=0):
    return Shard(torch.arange(start, start + len(labels)).float()[:, None], torch.tensor(labels), nn.Identity())


@settings(derandomize=True, max_examples=100, database=None)
@given(samples=st.integers(1, 50), size=st.integers(2, 12), drop_last=st.booleans())
def test_every_shard_gets_a_batch_and_none_is_a_lone_sample(samples, size, drop_last):
    sizes = batch_sizes(samples, size, drop_last)
    assert sum(sizes) == (samples // size * size if drop_last and samples >= size else samples)
    assert min(sizes) >= min(2, samples)


def test_a_shard_of_one_sample_trains_with_batch_norm():
    model = nn.Sequential(nn.Linear(1, 3), nn.BatchNorm1d(3))
    before = model[0].bias.clone()
    loop.descend([model], shard_of([0]).in_order(), lambda batch: model(batch.x).sum(), SGD(model.parameters(), 0.1))
    assert not torch.equal(model[0].bias, before)
    assert model[1].training


def test_our_sgd_is_torchs():
    ours = nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    options = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}
    for model, optimizer in (
        (ours, SGD(ours.parameters(), **options)),
        (theirs, torch.optim.SGD(theirs.parameters(), **options)),
    ):
        for _ in range(4):
            model.zero_grad()
            model(torch.ones(1, 3)).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_schedules():
    assert [learning_rate(TrainSettings(lr=1, schedule="step"), p) for p in (0, 0.5, 0.8, 0.9)] == [1, 0.2, 0.04, 0.008]
    assert learning_rate(TrainSettings(lr=1, schedule="cosine"), 0.5) == pytest.approx(0.5)


def test_augmented_images_are_shifted_or_mirrored_copies():
    image = torch.arange(1, 193, dtype=torch.uint8).view(3, 8, 8)
    padded = nn.functional.pad(image, (4,) * 4)
    crops = [padded[:, top : top + 8, left : left + 8] for top in range(9) for left in range(9)]
    possible = {crop.numpy().tobytes() for crop in [*crops, *(crop.flip(2) for crop in crops)]}
    drawn = crop_and_flip(image.expand(3000, -1, -1, -1), np.random.default_rng(0))
    assert {one.numpy().tobytes() for one in drawn} == possible


@pytest.mark.parametrize(("head", "moves"), [("incremental", False), ("full", True)])
def test_only_the_full_head_trains_unseen_columns(head, moves):
    client = make_client(
        "local", [[1, 0], [0, 1]], [0, 2], classes=3, seen=[0, 2], model=linear_model(2, 3), model__head=head
    )
    fit(client, {})
    assert bool(client.model.head.weight[1].any()) == moves
    assert client.model.head.weight[2, 1] > 0


def test_the_memory_keeps_its_budget_and_balances_classes():
    memory, first, second = ReplayMemory({}, 7), shard_of([0] * 9 + [1]), shard_of([2] * 9, start=10)
    memory.add(first, np.arange(10)[::-1].copy())
    assert memory.samples(first).y.bincount().tolist() == [6, 1]
    memory.add(second, np.arange(9))
    assert sorted(memory.samples(second).x.flatten().tolist()) == [6, 7, 8, 9, 10, 11, 12]
