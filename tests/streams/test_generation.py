import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import chisquare

from hero_flwr import InputError, streams
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.streams import audit
from hero_flwr.streams.orders import draw_orders

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def labelled(train, test, **extra):
    """A dataset with these numbers of samples in each class."""
    y = np.concatenate([np.repeat(np.arange(len(train)), counts) for counts in (train, test)])
    x = np.arange(len(y), dtype=np.float32)[:, None]
    return Dataset(x, y, int(sum(train)), [str(c) for c in range(len(train))], "table", **extra)


def generate(dataset, seed=0, **keys):
    resolved = streams.resolve(StreamSettings(**keys), dataset, "class-il")
    return streams.generate(dataset, DatasetSettings(), resolved, seed)


def kendall(a, b):
    return sum((a.index(s) < a.index(t)) != (b.index(s) < b.index(t)) for s, t in itertools.combinations(a, 2))


CIFAR = labelled([500] * 100, [100] * 100)


@pytest.mark.parametrize(("alpha", "expected", "within"), [(100, 0.002, 0.001), (10, 0.023, 0.002), (0.1, 0.53, 0.02)])
def test_skew_matches_an_independent_implementation(alpha, expected, within):
    values = [generate(CIFAR, seed, clients=20, tasks=10, alpha=alpha).audit["h_stat"] for seed in range(5)]
    assert np.mean(values) == pytest.approx(expected, abs=within)


@pytest.mark.parametrize(("rho", "pair", "reference"), [(0, 0, 0), (0.5, 0.29, 0.20), (1, 0.49, 0.45)])
def test_order_mismatch_matches_an_independent_implementation(rho, pair, reference):
    values = [audit.order_mismatch(draw_orders(20, 10, rho, np.random.default_rng(seed))) for seed in range(20)]
    assert np.mean(values, axis=0) == pytest.approx([pair, reference], abs=0.012)


def test_the_audit_equals_the_equations_written_out():
    data = labelled([40] * 6, [10] * 6)
    stream = generate(data, clients=5, tasks=3, alpha=0.3, rho=0.8)
    pairs, orders = list(itertools.combinations(range(5), 2)), stream.plan.orders
    counts = [[np.bincount(data.y[stream.shards["train"].of(k, t)], minlength=6) for k in range(5)] for t in range(3)]
    skew = np.mean([jensenshannon(task[i], task[j]) ** 2 for task in counts for i, j in pairs])
    assert stream.audit["h_stat"] == pytest.approx(skew)
    assert stream.audit["psi_pair"] == pytest.approx(np.mean([kendall(orders[i], orders[j]) / 3 for i, j in pairs]))
    assert stream.audit["psi_ref"] == pytest.approx(np.mean([kendall(order, [0, 1, 2]) / 3 for order in orders]))


@quick
@given(tasks=st.integers(1, 30), rho=st.floats(0, 1), seed=st.integers(0, 99))
def test_orders_lie_in_the_band_or_next_to_it(tasks, rho, seed):
    pairs = math.comb(tasks, 2)
    low, high = max(0, rho / 2 - 0.1) * pairs, rho / 2 * pairs
    slack = 1e-9 if high - low >= 1 else 1
    for order in draw_orders(3, tasks, rho, np.random.default_rng(seed)):
        assert sorted(order) == list(range(tasks))
        assert low - slack <= kendall(order, sorted(order)) <= high + slack


def test_orders_at_one_distance_are_equally_likely():
    counts = Counter(map(tuple, draw_orders(6000, 4, 1.0, np.random.default_rng(0))))
    assert len(counts) == 6  # the permutations of 4 items with 3 inversions
    assert chisquare(list(counts.values())).pvalue > 0.01


@quick
@given(
    sizes=st.lists(st.integers(12, 60), min_size=2, max_size=9),
    clients=st.integers(1, 4),
    alpha=st.sampled_from([0.001, 0.1, 1, 1000]),
    validation=st.sampled_from([0, 0.3]),
    seed=st.integers(0, 99),
)
def test_each_sample_is_in_one_shard_of_its_own_task(sizes, clients, alpha, validation, seed):
    data = labelled(sizes, [size // 3 for size in sizes])
    stream = generate(data, seed, clients=clients, tasks=2, alpha=alpha, validation=validation)
    assert sorted(np.concatenate([part.indices for part in stream.shards.values()])) == list(range(len(data.y)))
    assert (stream.shards["test"].indices >= data.train).all()
    assert stream.shards["train"].sizes.min() >= 2
    assert stream.shards["test"].sizes.min() >= 1
    for part, (client, task) in itertools.product(stream.shards.values(), np.ndindex(clients, 2)):
        assert set(data.y[part.of(client, task)]) <= set(stream.plan.tasks[task].classes)


def test_each_setting_changes_only_its_own_part():
    base = {"clients": 20, "tasks": 10, "alpha": 1, "rho": 0.5, "participation": 0.25}

    def parts(**change):
        stream = generate(CIFAR, **base | change)
        plan = stream.plan
        return plan.tasks, stream.shards["train"].nested(), plan.orders, plan.participation

    def changed(**change):
        return [a != b for a, b in zip(parts(), parts(**change), strict=True)]

    assert changed(alpha=0.1) == [False, True, False, False]
    assert changed(rho=1) == [False, False, True, False]
    assert changed(participation=0.5) == [False, False, False, True]
    assert changed(seed=1) == [True] * 4
    assert all(len(set(clients)) == 5 for stage in parts()[3] for clients in stage)


def test_train_and_test_share_one_draw():
    stream = generate(CIFAR, clients=10, tasks=1, alpha=0.5)
    train, test = (
        [np.bincount(CIFAR.y[stream.shards[s].of(k, 0)], minlength=100) for k in range(10)] for s in ("train", "test")
    )
    assert np.abs(np.array(train) / 5 - test).max() <= 1.2


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"clients": 20, "tasks": 10, "alpha": 0.1, "rho": 1, "participation": 0.25}, "e51ac7eccd283a57"),
        ({"clients": 20, "partition": "htfllib-dirichlet", "alpha": 0.1}, "4813063827bead45"),
        ({"clients": 20, "partition": "pathological", "classes_per_client": 10, "validation": 0.1}, "0e8fcf86b949e218"),
    ],
)
def test_generation_is_frozen(keys, expected):
    """If this fails on purpose, raise BENCHMARK_VERSION."""
    stream = generate(CIFAR, **keys)
    assert (stream.benchmark_version, stream.hash) == (1, expected)


def test_seven_classes_are_cut_3_2_2():
    assert [len(task.classes) for task in generate(labelled([30] * 7, [10] * 7), tasks=3).plan.tasks] == [3, 2, 2]


def test_200_skewed_clients_are_repaired_or_refused_by_name():
    stream = generate(CIFAR, clients=200, tasks=10, alpha=0.1)
    assert stream.shards["train"].sizes.min() == 2
    assert stream.audit["repairs"] == len(stream.audit["moves"]) > 0
    with pytest.raises(InputError, match=r"100 test samples.*stream\.clients to 100 or fewer"):
        generate(CIFAR, clients=200, tasks=100, alpha=0.1)
    with pytest.raises(InputError, match=r"Raise stream\.alpha"):
        generate(labelled([500] * 4, [100] * 4), clients=200, alpha=0.01, partition="htfllib-dirichlet")


def test_domain_il_gives_each_task_a_domain_and_all_classes():
    data = labelled([60] * 3, [30] * 3, domains=np.arange(270) % 3, domain_names=["a", "b", "c"])
    stream = generate(data, scenario="domain-il", clients=2, rho=1)
    assert stream.plan.seen_classes(0, 0) == [0, 1, 2]
    view = streams.ClientStream(data, stream.plan, stream.shards, 1)
    assert [set(data.domains[shard.x[:, 0].astype(int)]) for shard in view] == [{t} for t in stream.plan.orders[1]]

    shifted = generate(data, partition="feature-shift")
    assert shifted.shards["train"].sizes.tolist() == [[67]] * 3
    assert set(data.domains[shifted.shards["test"].of(2, 0)]) == {2}


def test_pathological_blocks_share_consecutive_classes():
    data = labelled([500] * 10, [100] * 10)
    stream = generate(data, partition="pathological", clients=20)
    train, test = stream.shards["train"], stream.shards["test"]
    assert [set(data.y[train.of(k, 0)]) for k in range(20)] == [{k // 4 * 2, k // 4 * 2 + 1} for k in range(20)]
    assert (train.sizes == (train.sizes + test.sizes) * 3 // 4).all()
    assert train.sizes[3] == train.sizes[:4].max()
    assert (train.indices >= data.train).any()  # the official splits are merged
    assert set(generate(data, partition="pathological", clients=20, balanced=True).shards["train"].sizes.flat) == {225}


def test_htfllib_dirichlet_holds_as_many_classes_as_htfllibs_own():
    stream = generate(CIFAR, partition="htfllib-dirichlet", clients=20, alpha=0.1)
    held = [np.concatenate([stream.shards[split].of(k, 0) for split in ("train", "test")]) for k in range(20)]
    assert sum(map(len, held)) == 60_000
    assert min(map(len, held)) >= 40
    assert 830 <= sum(len(set(CIFAR.y[samples])) for samples in held) <= 950


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tasks": 101}, "has 100 classes"),
        ({"scenario": "static", "tasks": 2}, "Set it to 1"),
        ({"scenario": "domain-il"}, "needs data with domains"),
        ({"partition": "natural"}, "names its clients"),
        ({"clients": 500, "rounds": 100_000}, "Lower stream.rounds"),
    ],
)
def test_impossible_streams_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        generate(CIFAR, **keys)
