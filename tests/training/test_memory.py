"""The replay memory alone: reservoirs, fields, draws and budgets."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from hero_flwr import trees
from hero_flwr.config import TrainSettings
from hero_flwr.errors import RunError
from hero_flwr.training.data import Shard
from hero_flwr.training.memory import MemoryContext, ReplayMemory
from hero_flwr.training.memory_rows import distinct_labels


def numbered(count, start=0, labels=None):
    """Each sample's input is its number."""
    numbers = torch.arange(start, start + count)
    return Shard(numbers[:, None].float(), numbers % 3 if labels is None else torch.tensor(labels), nn.Identity())


def memory_of(state, shard, seed=0, task=0, online=True, **keys):
    train = TrainSettings(**{"replay_policy": "reservoir", **keys})
    return ReplayMemory(state, train.replay, MemoryContext(train, lambda: shard, seed, task, online))


def held(state):
    return state["memory"]["x"][:, 0].long().tolist()


def epoch(shard, size, rng):
    return shard.epoch(TrainSettings(batch_size=size), rng)


def chi_square(counts, expected):
    return float(((counts - expected) ** 2 / expected).sum())


@pytest.mark.parametrize("mode", ["observe", "repeats", "add"])
def test_every_sample_is_as_likely_to_be_in_the_reservoir(mode):
    """The first task is met three times, and the second once. Only with `repeats` does that give it more room."""
    shards, counts, trials = [numbered(8), numbered(12, 8)], np.zeros(20), 400
    for trial in range(trials):
        state, rng = {}, np.random.default_rng(trial)
        for message, task in enumerate([0, 1] if mode == "add" else [0, 0, 0, 1]):
            memory = memory_of(state, shards[task], 4 * trial + message, 2 * trial + task, mode != "add", replay=5)
            if mode == "add":
                memory.add(shards[task], np.arange(len(shards[task])))
                continue
            for batch in epoch(shards[task], 4, rng):
                memory.observe(batch, repeats=mode == "repeats")
        assert (len(memory), memory.seen) == (5, 20 if mode == "add" else 36)
        assert mode == "repeats" or len(set(held(state))) == 5
        np.add.at(counts, held(state), 1)
    weights = np.array([3 if mode == "repeats" else 1] * 8 + [1] * 12)
    assert chi_square(counts, 5 * trials * weights / weights.sum()) < 43.8  # the 99.9% point of 19 degrees of freedom


def test_a_held_sample_has_the_fields_of_a_uniformly_chosen_visit():
    shard, state = numbered(1000), {}
    for visit in range(4):
        batch = shard.batch(torch.randperm(1000))
        memory_of(state, shard, visit, replay=1000).observe(batch, visit=torch.full((1000,), visit), own=batch.x)
    fields = memory_of(state, shard, replay=1000).fields
    assert torch.equal(fields["own"], state["memory"]["x"])
    assert chi_square(fields["visit"].bincount().numpy(), 250) < 16.3  # the 99.9% point of 3 degrees of freedom


@pytest.mark.parametrize("seed", range(24))
def test_the_byte_budget_holds_and_fields_stay_with_their_samples(seed):
    rng, state, offered = np.random.default_rng(seed), {}, 0
    budget, width, online = int(rng.integers(80, 2000)), int(rng.integers(1, 9)), bool(seed % 2)
    policy = ["reservoir", "per_class"][seed // 2 % 2]
    each = 4 + 8 + 4 * width + (16 if online or policy == "reservoir" else 8)
    for task in range(3):
        shard = numbered(int(rng.integers(1, 30)), offered)
        offered += len(shard)
        for message in range(2 if online else 1):
            memory = memory_of(
                state, shard, 2 * task + message, task, online, replay_bytes=budget, replay_policy=policy
            )
            for batch in epoch(shard, int(rng.integers(1, 9)), rng) if online else ():
                memory.observe(batch, logits=batch.x.repeat(1, width))
                assert len(memory) * each <= budget
            if not online:
                memory.add(shard, rng.permutation(len(shard)), logits=shard.x.repeat(1, width))
            state = trees.loads(trees.dumps(state), Path("state"))
        stored = state["memory"]
        arrays = [value for value in (*stored.values(), *stored["fields"].values()) if hasattr(value, "nbytes")]
        assert memory.budget == budget // each
        assert len(set(held(state))) == len(stored["y"]) == min(offered, budget // each)
        assert sum(array.nbytes for array in arrays) == len(stored["y"]) * each
        drawn = memory.sample(7)
        assert torch.equal(drawn["logits"], drawn.x.repeat(1, width))
        assert torch.equal(drawn.y, drawn.x[:, 0].long() % 3)


def test_an_online_memory_can_be_balanced_among_classes():
    shard, state = numbered(62, labels=[0] * 50 + [1] * 10 + [2] * 2), {}
    memory = memory_of(state, shard, replay=12, replay_policy="per_class")
    for batch in epoch(shard, 5, np.random.default_rng(0)):
        memory.observe(batch)
    assert state["memory"]["y"].bincount().tolist() == [5, 5, 2]


def test_images_are_stored_plain_and_each_draw_is_augmented_anew():
    shard = Shard(torch.randint(1, 255, (30, 1, 8, 8), dtype=torch.uint8), torch.arange(30), nn.Identity())
    state = {}
    memory = memory_of(state, shard, replay=30, augment=True)
    memory.observe(shard.batch(torch.arange(30), np.random.default_rng(0)))
    first, second, plain = memory.sample(10), memory.sample(10), memory.sample(99, augment=False)
    assert torch.equal(plain.x, shard.x[plain.y])
    assert sorted(plain.y.tolist()) == list(range(30))
    assert first.y.tolist() != second.y.tolist()
    assert not torch.equal(first.x, shard.x[first.y])
    assert torch.equal(memory_of(state, shard, replay=30, augment=True).sample(10).x, first.x)
    assert not torch.equal(memory_of(state, shard, 1, replay=30, augment=True).sample(10).x, first.x)


def test_copies_of_a_sample_count_once_for_a_smallest_group():
    shard, state = numbered(2), {}
    memory = memory_of(state, shard, replay=10)
    for _ in range(5):
        memory.observe(shard.batch(torch.arange(2)), repeats=True)
    assert (len(memory), distinct_labels(state["memory"]).tolist()) == (10, [0, 1])


def test_without_a_budget_nothing_is_saved():
    shard, state = numbered(4), {}
    memory_of(state, shard).observe(shard.batch(torch.arange(4)))
    assert state == {}


def test_mistakes_are_named():
    shard = numbered(4)
    memory, batch = memory_of({}, shard, replay=3), shard.batch(torch.arange(4))
    with pytest.raises(RunError, match="is empty"):
        memory.sample(2)
    memory.observe(batch, logits=batch.x)
    for mistake, message in [
        (lambda: memory.observe(batch), "holds the fields"),
        (lambda: memory.observe(batch, logits=batch.x[:2]), "a row for each of 4"),
        (lambda: memory.observe(memory.sample(2)), "only batches of `self.shard`"),
        (lambda: memory.sample(2)["logit"], "no field 'logit'"),
        (lambda: memory.replace(shard, np.arange(2)), "follows no policy"),
        (lambda: memory_of({}, shard, online=False, replay=3).observe(batch), "online_memory = True"),
        (lambda: memory_of({}, shard, replay_bytes=30).observe(batch, logits=batch.x), "each takes 32 bytes"),
    ]:
        with pytest.raises(RunError, match=message):
            mistake()
