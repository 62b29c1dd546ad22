"""Sites stay in memory between messages, and no result may depend on that."""

import random
from pathlib import Path

import pytest
from support import outcome

from hero_flwr.engine.client import cache
from hero_flwr.engine.client.cache import Cache
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.server.journal import Journal

pytestmark = pytest.mark.usefixtures("no_pages")
STATEFUL = {"method.name": "fml", "stream.rounds": 3, "train.replay": 10, "eval.every": 1}


def test_the_cache_keeps_the_most_recent_values_that_fit_its_budget():
    draw, held, used = random.Random(0), Cache(800), {}
    for _ in range(2000):
        key, size = draw.randrange(30), draw.randrange(1, 130)
        if draw.random() < 0.5:
            used.pop(key, None)
            assert held.put(key, size, size) == (size <= 100)
            used |= {key: size} if size <= 100 else {}
            while sum(used.values()) > 800:
                del used[next(iter(used))]
        else:
            assert held.get(key) == used.get(key)
            used |= {key: used.pop(key)} if key in used else {}
        assert held.size == sum(used.values())


@pytest.fixture
def reads(monkeypatch):
    """The clients' state files that are read from the disk."""
    paths, read = [], Path.read_bytes

    def noting(path):
        paths.extend([path] * (path.suffix == ".safetensors" and path.parent.name.startswith("client-")))
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", noting)
    return paths


def test_a_roomy_a_tiny_and_no_cache_give_the_same_bits(run, reads, monkeypatch):
    results, counts = [], []
    monkeypatch.setattr(cache, "LARGEST_SHARE", 1)
    for name, budget in (("roomy", 2**28), ("tiny", 2**18), ("none", 0)):
        monkeypatch.setattr("hero_flwr.engine.client.node.Cache", lambda _, budget=budget: Cache(budget))
        reads.clear()
        folder = run(name, **STATEFUL).folder
        counts.append(len(reads))
        results.append(outcome(folder))
    assert results[0] == results[1] == results[2]
    assert counts[0] == 0 < counts[1] <= counts[2]


def test_a_client_that_changes_its_shard_does_not_change_the_next_message(run, monkeypatch):
    shard, sums = Site.shard, {}

    def spoiling(site, split, task, stage):
        found = shard(site, split, task, stage)
        sums.setdefault((site.client, split, task), set()).add(float(found.x.sum()))
        found.x.zero_()
        return found

    monkeypatch.setattr(Site, "shard", spoiling)
    run(**STATEFUL)
    assert {len(seen) for seen in sums.values()} == {1}
    assert any(any(seen) for seen in sums.values())


def test_no_checkpoint_names_state_that_is_not_yet_on_the_disk(run, monkeypatch):
    synced, commit, named = set(), Journal.commit, set()

    def checking(journal, state):
        for client, version in state["ledger"]["versions"].items():
            named.update([(f"client-{client}", f"{version}.json")] * bool(version))
        assert named <= synced
        commit(journal, state)

    monkeypatch.setattr("hero_flwr.files.sync", lambda path: synced.add((path.parent.name, path.name)))
    monkeypatch.setattr(Journal, "commit", checking)
    run(**STATEFUL)
    assert len(named) >= 4 * 6
