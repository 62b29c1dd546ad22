import json
import shutil

import pytest
from support import FIXTURES
from typer.testing import CliRunner

import hero_flwr
from hero_flwr import InputError, RunError, files
from hero_flwr.cli.main import app
from hero_flwr.engine.server import rounds


def counts(found):
    return {key: found[key] for key in ("done", "running", "failed", "stopped", "pending") if found[key]}


def during(monkeypatch, action, in_round=3):
    real = rounds._Run._round

    def spied(run):
        if run.journal.round == in_round:
            action()
        real(run)

    monkeypatch.setattr(rounds._Run, "_round", spied)


def test_a_sweep_while_it_runs_and_after(sweep, tmp_path, monkeypatch, no_pages):
    seen, root = [], tmp_path / "sweep"
    during(monkeypatch, lambda: seen.append(hero_flwr.status(root)))
    sweep({"train.lr": [1e6, 0.1, 0.2]})
    assert [counts(found) for found in seen] == [
        {"failed": 1, "running": 1, "pending": 1},
        {"failed": 1, "done": 1, "running": 1},
    ]
    assert (seen[0]["state"], seen[0]["jobs"][1]["rounds_done"], seen[0]["jobs"][1]["rounds"]) == ("running", 2, 4)
    assert "diverged" in seen[0]["jobs"][0]["error"]
    text = CliRunner().invoke(app, ["status", str(root)]).stdout
    assert "2 done, 0 running, 1 failed, 0 pending" in text
    assert "train.lr=1000000: Stopped in round" in text
    found = json.loads(CliRunner().invoke(app, ["status", str(root), "--json"]).stdout)
    assert (found["state"], found["seconds_left"]) == ("failed", 0)


def test_the_time_left_follows_the_pace_and_needs_a_living_process(sweep, no_pages):
    done = sweep({"seed": [0, 1]})
    first, second = (done.folder / job["folder"] for job in done.jobs)
    shutil.rmtree(second)
    (first / "results.csv").unlink()
    (first / "timing.csv").write_text("stage,round\n0,0,server,wall,99,1,\n0,1,server,wall,10,1,\n0,2,server,wa")
    with files.lock(first / ".lock", ""):
        assert hero_flwr.status(done.folder)["seconds_left"] == 10 * (3 + 4)
    killed = hero_flwr.status(done.folder)
    assert (killed["state"], counts(killed), killed["seconds_left"]) == ("stopped", {"stopped": 1, "pending": 1}, None)


def test_a_single_run(run, tmp_path, monkeypatch, no_pages):
    seen, flag = [], tmp_path / "flag"
    method = {"name": f"{FIXTURES}/probes.py:FAULTY", "flag": str(flag), "faults": {1: "raise"}, "in_round": 3}
    during(monkeypatch, lambda: seen.append(hero_flwr.status(tmp_path / "run")))
    flag.touch()
    with pytest.raises(RunError):
        run(method=method)
    assert (seen[0]["state"], seen[0]["seconds_left"] is None) == ("running", False)
    (job,) = hero_flwr.status(tmp_path / "run")["jobs"]
    assert (job["status"], job["rounds_done"], "a bug in the method" in job["error"]) == ("failed", 2, True)
    flag.unlink()
    run(method=method)
    assert hero_flwr.status(tmp_path / "run")["state"] == hero_flwr.status(tmp_path)["state"] == "done"


def test_what_is_no_sweep_is_refused(tmp_path):
    with pytest.raises(InputError, match="is no folder"):
        hero_flwr.status(tmp_path / "missing")
    with pytest.raises(InputError, match="holds no sweep and no run"):
        hero_flwr.status(tmp_path)
    (tmp_path / "sweep.json").write_text('{"jobs": [1]}')
    with pytest.raises(InputError, match="is damaged"):
        hero_flwr.status(tmp_path)
