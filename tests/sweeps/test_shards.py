import json
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, QUICK, hero, outcome, wait_until

import hero_flwr
from hero_flwr import InputError, files
from hero_flwr.sweeps.grid import plan
from hero_flwr.sweeps.shards import Shard

TUNED = {"tune.train.lr": [1e6, 0.1]}
GRID = QUICK | {"sweep": {"method": ["fedavg", "local", "fd"], "seed": [0, 1, 2, 3]}}
HELD = """
import os, pathlib, time
from hero_flwr import Method
from hero_flwr.strategies.fedavg import FedAvg

class Held(FedAvg):
    def round(self, participants):
        if self.round_number == 3 and not self.config.stream.validation and "HOLD" in os.environ:
            pathlib.Path(os.environ["HOLD"]).touch()
            time.sleep(600)
        super().round(participants)

METHOD = Method(name="held", strategy=Held, client="hero_flwr.clients.fedavg:FedAvgClient")
"""


def listing(root):
    return json.loads((root / "sweep.json").read_text().replace(str(root), "ROOT"))


@pytest.fixture(scope="module")
def jobs():
    return plan(GRID, {}).jobs


@given(count=st.integers(1, 15))
def test_each_job_is_in_one_shard_and_methods_are_spread(jobs, count):
    parts = [Shard(index, count).part(jobs) for index in range(count)]
    assert sorted(job.title for part in parts for job in part) == sorted(job.title for job in jobs)
    for method in ("fedavg", "local", "fd"):
        held = [sum(job.method.name == method for job in part) for part in parts]
        assert max(held) - min(held) <= 1


@pytest.mark.parametrize("shard", ["2/2", "-1/2", "0/0", "1", "a/b", "0/10001", (3, 2), "²/3"])
def test_a_wrong_shard_is_refused(sweep, tmp_path, shard):
    with pytest.raises(InputError, match="I from 0 to N-1"):
        sweep({"seed": [0, 1]}, shard=shard)
    assert not (tmp_path / "sweep").exists()


def test_shards_one_after_another_tune_once_and_the_last_reports(sweep, tmp_path, no_pages):
    root, axes = tmp_path / "sweep", {"seed": [0, 1]}
    first = sweep(axes, TUNED, shard="1/3")
    assert ([job["status"] for job in first.jobs], first.report) == (["done"], None)
    assert [job["status"] for job in listing(root)["jobs"]] == ["pending", "done"]
    histories = {path: path.read_text() for path in root.glob("tuning/*/events.csv")}
    assert (sweep(axes, TUNED, shard=(2, 3)).jobs, len(histories)) == ([], 2)
    assert sweep(axes, TUNED, shard="0/3").report
    assert histories == {path: path.read_text() for path in histories}  # not even the one that diverged ran again
    hero_flwr.sweep(QUICK | {"sweep": axes} | TUNED, out=tmp_path / "whole")
    assert listing(root) == listing(tmp_path / "whole")


def test_a_shard_keeps_the_others_failures_and_refuses_other_settings(sweep, tmp_path, no_pages):
    axes = {"train.lr": [1e6, 0.1]}
    assert sweep(axes, shard="0/2").failed
    second = sweep(axes, shard="1/2")
    assert second.report
    assert not second.failed
    assert "diverged" in listing(second.folder)["jobs"][0]["error"]
    with pytest.raises(InputError, match=r"train\.epochs was 1"):
        sweep(axes, shard="0/2", train__epochs=2)
    assert sweep(axes, shard="0/2", train__epochs=2, fresh=True).report is None
    assert sweep(axes, shard="1/2", train__epochs=2, fresh=True).report
    assert len(list((tmp_path / "sweep" / "set-aside").iterdir())) == 2


def test_a_shard_runs_once_and_never_beside_a_whole_sweep(sweep, tmp_path):
    root = tmp_path / "sweep"
    with files.lock(root / ".shards" / "0-of-2.lock", ""):
        with pytest.raises(InputError, match="Shard 0/2 is already running"):
            sweep({"seed": [0, 1]}, shard="0/2")
        with pytest.raises(InputError, match="Another sweep is using"):
            sweep({"seed": [0, 1]})
    with files.lock(root / ".lock", ""), pytest.raises(InputError, match="without --shard"):
        sweep({"seed": [0, 1]}, shard="0/2")


@pytest.mark.exhaustive
def test_two_shards_at_once_one_killed_and_restarted_give_the_files_of_a_single_sweep(tmp_path):
    """Each start is on another host, and the file system has no flock."""
    (tmp_path / "held.py").write_text(HELD)
    config, root, whole = tmp_path / "grid.yaml", tmp_path / "sharded", tmp_path / "whole"
    config.write_text(json.dumps(QUICK | TUNED | {"method": f"{tmp_path}/held.py:METHOD", "sweep.seed": [0, 1, 2]}))

    def start(host, shard, first=""):
        code = f"import os; {first}from hero_flwr.cli.main import main; main()"
        command = [sys.executable, FIXTURES / "other_host.py", host, "missing", "8", code]
        return subprocess.Popen([*command, "sweep", config, "--out", root, "--shard", shard], text=True)

    hold = tmp_path / "hold"
    with start("a", "0/2", f"os.environ['HOLD'] = {str(hold)!r}; ") as held, start("b", "1/2") as other:
        try:
            wait_until(hold.exists, held)
            assert other.wait(300) == 0
            during = hero_flwr.status(root)
        finally:
            held.kill()
            other.kill()
    assert [during[key] for key in ("state", "done", "running", "pending")] == ["running", 1, 1, 1]
    assert (during["jobs"][0]["rounds_done"], during["seconds_left"] > 0) == (2, True)
    assert not (root / "report").exists()
    with start("c", "0/2") as again:
        hero_flwr.sweep(config, out=whole)
        assert again.wait(300) == 0

    def names(folder):
        found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path for path in found if "state" not in path.parts and path.parts[0][0] != "."}

    assert names(root) == names(whole)
    assert listing(root) == listing(whole)
    for job in listing(root)["jobs"]:
        assert outcome(root / job["folder"]) == outcome(whole / job["folder"])
    timed = {"timing.csv", "events.csv", "run.json", "results.csv", "report.json", "report.html"}
    for name in names(root):
        if name.name not in {*timed, "sweep.json"} and (name.parts[0] != "report" or name.name == "paired.csv"):
            assert (root / name).read_bytes() == (whole / name).read_bytes(), name

    results = [
        pd.read_csv(folder / "report" / "results.csv").filter(regex="^(?!.*(seconds|memory))")
        for folder in (root, whole)
    ]
    pd.testing.assert_frame_equal(*results)
    assert "3 done, 0 running" in hero("status", root).stdout
