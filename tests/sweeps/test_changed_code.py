"""A sweep never mixes two versions of a user's code."""

import json

import pytest
from own_code import SMALL, after_round, edit, losses, write

import hero_flwr
from hero_flwr import InputError

pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.fixture
def go(tmp_path, monkeypatch):
    mine = write(tmp_path / "own")["method.name"]

    def swept(report=False, **more):
        with monkeypatch.context() as patch:
            if not report:
                patch.setattr("hero_flwr.reports.write_report", lambda *_: None)
            return hero_flwr.sweep(
                SMALL, sweep={"method": ["fedavg", mine], "seed": [0, 1]}, out=tmp_path / "s", **more
            )

    return swept


def stamps(sweep):
    return [(result.folder / "scores.csv").stat().st_mtime_ns for result in sweep.results]


def test_an_edit_is_refused_and_fresh_repeats_only_the_jobs_that_it_touches(go, tmp_path):
    first = go(keep_state=False)
    before, old = stamps(first), [losses(result) for result in first.results]
    edit(tmp_path / "own/parts/deeper.py", "SCALE", "# a remark\nSCALE")
    assert stamps(go(fresh=True)) == before
    edit(tmp_path / "own/parts/deeper.py")
    with pytest.raises(InputError, match=r"(?s)deeper\.py has changed.*--fresh"):
        go()
    second = go(fresh=True, report=True)
    assert [a == b for a, b in zip(stamps(second), before, strict=True)] == [True, False, True, False]
    assert [losses(result) == text for result, text in zip(second.results, old, strict=True)] == [True, False] * 2
    assert {losses(hero_flwr.Result(kept)) for kept in (tmp_path / "s/set-aside").iterdir()} == {old[1], old[3]}
    report = json.loads((tmp_path / "s/report/report.json").read_text())
    assert (len(report["runs"]), report["warnings"]) == (4, {})


def test_an_edit_while_it_runs_reaches_no_job(go, tmp_path):
    with after_round(0, lambda: (tmp_path / "own/parts/deeper.py").write_text("SCALE = 1 / 0\n")):
        results = go().results
    assert [losses(result) for result in results[1::2]] == [losses(result) for result in results[::2]]


def test_a_tuned_job_is_tuned_again_for_new_code(go, tmp_path):
    tuned = {"tune.train.lr": [0.01, 0.1], "seed": 0}
    first = go(**tuned)
    edit(tmp_path / "own/mine.py")
    second = go(fresh=True, **tuned)
    assert [trial["method"] for trial in second.trials] == ["mine"] * 2
    assert not {trial["folder"] for trial in second.trials} & {trial["folder"] for trial in first.trials}


def test_a_damaged_job_is_named_and_fresh_repeats_it_alone(go):
    first = go(keep_state=False, seed=0)
    before, scores = stamps(first), first.results[0].folder / "scores.csv"
    whole = scores.read_text()
    scores.write_text("".join(whole.splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"scores\.csv is shorter"):
        go(seed=0)
    assert stamps(go(seed=0, fresh=True))[1] == before[1]
    assert scores.read_text() == whole


@pytest.mark.parametrize("name", ["mien.py:METHOD", "mine.py:METOHD", "mine"])
def test_a_misspelt_own_method_under_per_method_is_refused(go, name):
    with pytest.raises(InputError, match=rf"per_method\.{name} names no method"):
        go(dry_run=True, per_method={name: {"train.lr": 0.5}})


def test_a_part_of_per_method_applies_by_its_whole_path_and_an_unused_one_is_mentioned(go, tmp_path):
    jobs = go(dry_run=True, per_method={f"{tmp_path}/own/mine.py:METHOD": {"train.lr": 0.5}}).jobs
    assert [job["settings"]["train.lr"] for job in jobs] == [0.05, 0.5] * 2
    with pytest.warns(UserWarning, match="per_method.fedas applies to no job"):
        go(dry_run=True, per_method={"fedas": {"train.lr": 0.5}})
