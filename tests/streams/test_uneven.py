"""Streams whose clients skip tasks or move at different rates."""

import itertools
import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import FIXTURES, QUICK
from typer.testing import CliRunner

import hero_flwr
from hero_flwr import InputError, files, streams
from hero_flwr.cli.main import app
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.reports import metrics
from hero_flwr.streams import ClientStream, Plan, Task, audit, uneven

BOTH = {"tasks": 4, "rho": 1.0, "skip": 0.25, "slowdown": 1.5}
LABELS = np.tile(np.arange(8), 50)
DATA = Dataset(np.zeros((400, 1), np.float32), LABELS, 320, list("abcdefgh"), "table")
ORDERS = [[0, 1, 2, 2], [2, 2, 0, 0], [1, 1, 1, 0]]


def generate(dataset=DATA, seed=0, **keys):
    resolved = streams.resolve(StreamSettings(**keys), dataset, "class-il")
    return streams.generate(dataset, DatasetSettings(), resolved, seed)


def test_turns_and_paces_by_hand():
    assert uneven.without([3, 0, 1, 2], np.array([False, True, False, True])) == [0, 0, 0, 2]
    assert uneven.at_pace([2, 0, 1], 1, 6) == [2, 0, 1, 1, 1, 1]
    assert uneven.at_pace([2, 0, 1], 1.5, 6) == [2, 2, 0, 1, 1, 1]
    assert uneven.at_pace([2, 0, 1], 2, 6) == [2, 2, 0, 0, 1, 1]


def test_the_order_measures_by_hand():
    # Clients 0 and 1 share the pair (0, 2), and clients 0 and 2 the pair (0, 1). Both disagree.
    # Against the reference, client 0 keeps 3 pairs, and each of the others swaps its only one.
    assert audit.order_mismatch(ORDERS) == pytest.approx((1, 2 / 5))
    assert audit.order_mismatch([[0, 0], [1, 1]]) == (0, 0)
    plan = Plan("abc", [], [Task((c,)) for c in range(3)], ORDERS, [[[0]]] * 4)
    assert audit.unevenness(plan) == pytest.approx({"stages": 4, "skipped_shards": 2, "psi_stage": 10 / 12})


def test_afa_af_and_b10_by_hand():
    history = {  # each (client, task)'s scores, from the stage in which it is met
        (0, 0): [90, 60, 50, 40],
        (0, 1): [80, 70, 75],
        (0, 2): [50, 65],
        (1, 2): [70, 100, 30, 20],
        (1, 0): [90, 80],
    }
    rows = [(s, s + 1, *pair, x) for pair, xs in history.items() for s, x in enumerate(xs, 4 - len(xs))]
    figures = metrics.continual(pd.DataFrame(rows, columns=["stage", "round", "client", "task", "score"]))
    assert figures == pytest.approx({"afa": 280 / 5, "af": (50 + 5 + 0 + 80 + 10) / 5, "b10": (20 + 80) / 2})


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.integers(0, 99),
    st.integers(2, 7),
    st.integers(2, 8),
    st.sampled_from([0, 0.01, 0.3, 0.5]),
    st.sampled_from([1, 1.01, 1.5, 3.3]),
    st.sampled_from([0, 1]),
    st.sampled_from(["dirichlet", "htfllib-dirichlet"]),
)
def test_the_options_change_only_who_is_on_which_task_when(seed, clients, tasks, skip, slowdown, rho, partition):
    assume(skip or slowdown > 1)
    keys = {"seed": seed, "clients": clients, "tasks": tasks, "rho": rho, "partition": partition}
    keys |= {"validation": 0.2, "participation": 0.5}
    even, stream = generate(**keys), generate(**keys, skip=skip, slowdown=slowdown)
    plan, held = stream.plan, stream.plan.held()
    assert (plan.tasks, plan.participation[:tasks]) == (even.plan.tasks, even.plan.participation)
    assert {len(order) for order in plan.orders} == {plan.stages} == {math.floor(tasks * slowdown + 0.5)}

    assert (~held).sum() == stream.audit["skipped_shards"] == (max(1, round(skip * clients * tasks)) if skip else 0)
    assert all(counts.min() >= max(1, counts.max() - 1) for counts in (held.sum(0), held.sum(1)))
    assert (held == generate(**keys, skip=skip).plan.held()).all()
    paced = generate(**keys, slowdown=slowdown).plan.orders
    for k, order in enumerate(plan.orders):
        kept = [task for task in even.plan.orders[k] if held[k, task]]
        assert [task for task, _ in itertools.groupby(order)] == kept
        assert [shard.task for shard in ClientStream(DATA, plan, stream.shards, k)] == kept
        assert all(ours == theirs for ours, theirs in zip(order, paced[k], strict=True) if held[k, theirs])

    for split, k, task in itertools.product(stream.shards, range(clients), range(tasks)):
        dealt = even.shards[split].of(k, task).tolist()
        assert stream.shards[split].of(k, task).tolist() == (dealt if held[k, task] else [])
    assert sum(stream.audit["samples"].values()) == len(LABELS)

    pairs = [set(itertools.combinations(plan.met(k), 2)) for k in range(clients)]
    votes = [(t, s) in b for a, b in itertools.combinations(pairs, 2) for s, t in a if {(s, t), (t, s)} & b]
    assert stream.audit["psi_pair"] == pytest.approx(np.mean(votes or 0))
    assert stream.audit["psi_ref"] == pytest.approx(np.mean([s > t for own in pairs for s, t in own] or 0))


def test_a_node_of_a_skipped_or_later_task_passes_no_message():
    edges = np.random.default_rng(0).integers(400, size=(900, 2))
    nodes = Dataset(np.arange(400.0)[:, None], LABELS, 320, DATA.class_names, "node", graph={"edges": edges})
    stream = generate(nodes, clients=3, **BOTH)
    for k, stage in itertools.product(range(3), range(6)):
        met = stream.plan.met(k, stage)
        graph = ClientStream(nodes, stream.plan, stream.shards, k).samples("test", met[0], stage)
        own = np.concatenate([part.of(k, task) for part in stream.shards.values() for task in met])
        assert sorted(graph.x[:, 0]) == sorted(own)


def test_options_that_are_off_leave_no_trace_in_the_files(tmp_path):
    old = FIXTURES / "format-1" / "stream"
    config = files.read(old / "config.yaml")
    keys = {"dataset": config["dataset"], "stream": config["stream"] | {"skip": 0, "slowdown": 1}}
    hero_flwr.stream(keys, seed=config["seed"], out=tmp_path)
    for name in ("config.yaml", "orders.json", "participation.json", "client_shards.json"):
        assert (tmp_path / name).read_text() == (old / name).read_text()
    assert files.read(tmp_path / "audit.json").keys() == files.read(old / "audit.json").keys()
    with pytest.raises(InputError, match=r"stream\.skip is 0\.0 there, not 0\.25"):
        hero_flwr.run(stream=tmp_path, stream__skip=0.25, out=tmp_path / "run")


def test_a_saved_stream_reloads_prints_its_files_counts_and_is_refused_by_a_reader_of_format_1(tmp_path, monkeypatch):
    keys = [f"stream.{key}={value}" for key, value in BOTH.items()]
    printed = CliRunner().invoke(app, ["stream", *keys, "--out", str(tmp_path)]).output
    made, loaded = hero_flwr.stream(stream=BOTH), streams.load(tmp_path)
    assert (loaded.hash, loaded.settings, loaded.audit) == (made.hash, made.settings, made.audit)
    sizes = {split: part.sizes for split, part in loaded.shards.items()}
    rows = {f"{split} samples": part.sum() for split, part in sizes.items()}
    rows |= {"unused samples": 1797 - sum(rows.values()), "smallest shard": sizes["train"][sizes["train"] > 0].min()}
    for name, value in (rows | {"tasks": 4, "stages": 6, "skipped shards": 10, "empty shards": 0}).items():
        assert re.search(rf"{name} +{value}\b", printed)
    monkeypatch.setattr(files, "LATER_FORMATS", {})
    with pytest.raises(InputError, match=r"orders\.json has format version 2.* Upgrade"):
        streams.load(tmp_path)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([0, 1, 0, 2, 3, 3], "each in one stretch"),
        ([0, 1, 2, 3, 3, 4], "valid tasks"),
        ([0, 1, 2, 3], "one task a stage"),
        ([0] * 6, "samples of a task that their client skips"),
    ],
)
def test_an_edited_order_is_checked(tmp_path, order, message):
    streams.save(generate(clients=3, **BOTH), tmp_path)
    content = json.loads((tmp_path / "orders.json").read_text())
    content["orders"][1] = order
    (tmp_path / "orders.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        streams.load(tmp_path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stream.skip": 0.8, "stream.tasks": 3}, r"without a task.* Set it to 0\.66 or less"),
        ({"stream.skip": 0.2, "stream.tasks": 1}, r"stream\.skip needs .* raise stream\.tasks"),
        ({"stream.slowdown": 2, "stream.clients": 1}, r"stream\.slowdown needs .* raise stream\.clients"),
        ({"stream.slowdown": 0.5}, "between 1 and 10"),
    ],
)
def test_what_cannot_be_drawn_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        hero_flwr.stream(QUICK | keys)
