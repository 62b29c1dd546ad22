"""Every method and every kind of stream gives the numbers that were recorded for it.

trajectories.py says how to record again after a deliberate change.
"""

import pytest
from release import cases, trajectories

from hero_flwr import seeds
from hero_flwr.carriers import Weights
from hero_flwr.methods import method_for


@pytest.fixture(autouse=True)
def quick_writes(monkeypatch):
    cases.skip_slow_writes(monkeypatch)


@pytest.fixture
def differences(tmp_path):
    def run_and_compare(name, changes=None):
        return trajectories.differences(name, trajectories.trajectory(name, tmp_path / name, changes))

    return run_and_compare


@pytest.mark.parametrize("name", cases.METHODS)
def test_a_method_follows_its_recorded_trajectory(differences, name):
    found = differences(name)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("kind", cases.STREAMS)
def test_a_stream_has_its_recorded_digests(kind, tmp_path):
    assert trajectories.stream_digests(kind, tmp_path) == trajectories.read("streams")[kind]


def test_every_recording_has_a_case():
    assert {file.stem for file in trajectories.RECORDED.glob("*.txt")} == {*cases.METHODS, "streams"}
    assert trajectories.read("streams").keys() == cases.STREAMS.keys()


def rename_purpose(monkeypatch, old):
    derive = seeds.derive
    monkeypatch.setattr(
        seeds, "derive", lambda seed, *words: derive(seed, *("other" if w == old else w for w in words))
    )


def test_another_purpose_for_the_seed_of_the_batches_is_noticed(differences, monkeypatch):
    rename_purpose(monkeypatch, "batches")
    assert any(line.startswith("diagnostic loss") for line in differences("fedavg"))


def test_another_purpose_for_the_seed_of_the_shards_is_noticed(monkeypatch, tmp_path):
    rename_purpose(monkeypatch, "shards")
    assert trajectories.stream_digests("class-il", tmp_path) != trajectories.read("streams")["class-il"]


def test_a_loss_weight_that_is_a_tenth_larger_is_noticed(differences, monkeypatch):
    client = method_for("fedprox").client_class()
    penalty = client.penalty
    monkeypatch.setattr(client, "penalty", lambda self: 1.1 * penalty(self))
    assert any(line.startswith("diagnostic loss") for line in differences("fedprox"))


def test_aggregation_weights_that_count_a_few_samples_too_many_are_noticed(differences, monkeypatch):
    mean = Weights.mean
    monkeypatch.setattr(Weights, "mean", lambda items, shares: mean(items, [share + 5 for share in shares]))
    assert any(line.startswith("diagnostic loss") for line in differences("fedavg"))


def test_a_change_to_the_last_aggregation_alone_is_noticed(differences, monkeypatch):
    strategy = method_for("fedavg").strategy_class()
    aggregate = strategy.aggregate
    monkeypatch.setattr(strategy, "aggregate", lambda self, replies: aggregate(self, replies[self.round_number == 6 :]))
    assert any(line.startswith("server weights") for line in differences("fedavg"))


@pytest.mark.before_release
@pytest.mark.parametrize("name", cases.MECHANISMS)
def test_the_recorded_run_depends_on_the_methods_own_mechanism(differences, name):
    assert differences(name, cases.MECHANISMS[name])
