"""On a clock that only the rounds move, the estimate can be checked on paper."""

import pytest
from support import QUICK

import hero_flwr
from hero_flwr import RunError
from hero_flwr.sweeps import estimate, probe


@pytest.fixture
def estimated(tmp_path, monkeypatch, no_pages):
    """A round takes 10 s and one more for each stage before it, an evaluation 30 s, and a stage's end 100 s."""
    from hero_flwr.engine.server import rounds

    now, real_hook, real_evaluate = [0.0], rounds._Run._hook, rounds._Run._evaluate

    def hook(run, name, *arguments):
        now[0] += {"round": 10 + run.journal.stage, "end_stage": 100}.get(name, 0)
        real_hook(run, name, *arguments)

    def evaluate(run, **options):
        now[0] += 30
        real_evaluate(run, **options)

    monkeypatch.setattr(rounds._Run, "_hook", hook)
    monkeypatch.setattr(rounds._Run, "_evaluate", evaluate)
    monkeypatch.setattr(probe, "clock", lambda: now[0])
    monkeypatch.setitem(estimate.START_SECONDS, "inprocess", 0)

    def small_estimate(keys):
        found = hero_flwr.sweep(QUICK | keys, out=tmp_path / "sweep", dry_run=True, estimate=True).estimate
        assert not list(tmp_path.iterdir())
        return found, now[0]

    return small_estimate


def test_stage_ends_evaluations_growth_and_trials_are_counted(estimated):
    keys = {"stream.tasks": 5, "stream.rounds": 50, "eval.every": 10, "sweep.seed": [0, 1], "tune.train.lr": [0.1, 0.2]}
    found, spent = estimated(keys)
    job = sum(50 * (10 + stage) + 100 + 5 * 30 for stage in range(5))
    assert found["hours"] * 3600 == pytest.approx(4 * job, rel=0.05)  # trials hold out a tenth of the samples
    assert spent < job / 4
    assert [(row["method"], row["jobs"], row["trials"]) for row in found["methods"]] == [("fedavg", 2, 2)]


def test_the_disk_is_within_a_factor_of_two(estimated, sweep):
    axes, keys = {"method": ["local", "replay"]}, {"stream.rounds": 8, "train.replay": 20}
    found, _ = estimated({"sweep": axes} | keys)
    assert 0.5 < found["disk_mb"] * 2**20 / probe.bytes_in(sweep(axes, keys).folder) < 2
    assert found["peak_disk_mb"] > found["disk_mb"]


def test_a_kind_that_fails_is_named_and_left_out(estimated):
    found, _ = estimated({"sweep.method": ["fedavg", "local"], "per_method.local.train.lr": 1e6})
    assert [row["method"] for row in found["methods"]] == ["fedavg"]
    assert "diverged" in found["not_timed"][0]["error"]
    with pytest.raises(RunError, match=r"No job could be timed.*diverged"):
        estimated({"sweep.train.lr": [1e6]})


def test_jobs_go_to_the_worker_that_is_free_first():
    assert estimate._last_end([5, 1, 1, 4], workers=2) == 6
