"""What users stored with b2a2cdf opens whole, and ends with that release's results.

The release is taken from git's history and run on this machine, so results are compared exactly. A test of each
method is marked `exhaustive`, except for a few that differ widely; `-m "not exhaustive"` leaves those runs unwritten.
"""

import inspect
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from release import cases, names
from release.trajectories import rows
from support import FIXTURES, client_states, rounds_done, start_hero, wait_until

import hero_flwr
from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.methods import method_for

RELEASE = "b2a2cdf612211ff0793f4cb8c211d83d62234da1"
METHODS = [
    path.rpartition(".")[2]
    for path, defined in names.released().items()
    if path.startswith("hero_flwr.methods.") and "METHOD" in defined
]
DIVERSE = {"fedavg", "fedtgp", "fedweit", "glfc", "power", "target"}
SWEEP = cases.RUN | {
    "stream.tasks": 2,
    "sweep": {"method": ["fedavg", "fedproto", "local", "fedprox"]},
    "per_method": {"fedprox": {"tune.train.lr": [0.001, 0.1]}},
}


class Store:
    """The folder that the release wrote. Tests work on copies."""

    def __init__(self, folder):
        self.folder = folder
        self.plan, self.written = (json.loads((folder / f"{name}.json").read_text()) for name in ("plan", "written"))

    def run(self, name, state="whole"):
        return self.folder / state / "runs" / self.written["runs"][name]


def unpack_release(folder):
    git = ["git", "-C", cases.ROOT]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", RELEASE], capture_output=True).returncode:
        pytest.skip(f"needs git and the commit {RELEASE[:7]}; in a shallow clone, run `git fetch --unshallow`")
    paths = ["hero_flwr", "configs", "examples", "tests/fixtures", "tests/methods/contract"]
    subprocess.run(
        ["tar", "-xC", folder], input=subprocess.check_output([*git, "archive", RELEASE, *paths]), check=True
    )
    return folder


@pytest.fixture(scope="module")
def store(request, tmp_path_factory):
    release, folder = unpack_release(tmp_path_factory.mktemp("release")), tmp_path_factory.mktemp("stored")
    selected = [item for item in request.session.items if item.path == request.path and hasattr(item, "callspec")]
    wanted = {"fedavg"} | {item.callspec.params["name"] for item in selected if "name" in item.callspec.params}
    runs = {name: cases.settings(name, release) | {"engine.fast": True} for name in sorted(wanted)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        plan = {"runs": runs, "sweep": SWEEP, "server": f"127.0.0.1:{free.getsockname()[1]}"}
    (folder / "plan.json").write_text(json.dumps(plan))
    command = [sys.executable, "-P", Path(__file__).with_name("write_stored.py")]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(release)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    written = Store(folder)
    assert Path(written.written["code"]).is_relative_to(release)
    return written


@pytest.fixture
def resume(store, tmp_path, monkeypatch):
    """Repeat the command of a stopped run, which names no folder."""
    cases.skip_slow_writes(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def repeat(name):
        stopped = store.run(name, "stopped")
        copy = shutil.copytree(stopped, tmp_path / "runs" / stopped.name)
        assert rounds_done(copy) == 3
        result = hero_flwr.run(store.plan["runs"][name])
        assert result.folder == copy
        assert resumed_after(copy) == [3]
        return result

    return repeat


def resumed_after(folder):
    return [int(row["round"]) for row in rows(folder, "events") if row["event"] == "resumed"]


def outcome(folder):
    """The release's columns of the logs that do not depend on the clock. Later releases may add columns."""
    columns = {
        "scores": ["round", "client", "task", "split", "model", "metric", "score", "samples"],
        "diagnostics": ["round", "client", "name", "value"],
        "results": ["afa", "af", "accuracy"],
    }
    found = {log: [[row[key] for key in keys] for row in rows(folder, log)] for log, keys in columns.items()}
    keys = ["round", "phase", "client", "direction", "carrier", "payload_bytes"]
    return found | {"traffic": [[row[key] for key in keys] for row in rows(folder, "traffic")]}


@pytest.mark.parametrize(
    "name",
    [*(pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in DIVERSE)) for name in METHODS), cases.OWN],
)
def test_a_stopped_run_is_found_by_its_default_name_and_ends_as_the_release_would(store, resume, name):
    assert outcome(resume(name).folder) == outcome(store.run(name))


@pytest.mark.parametrize("attribute", ["weights", "renamed"])
def test_the_comparison_fails_only_if_a_checkpointed_attribute_is_renamed(store, resume, monkeypatch, attribute):
    method = method_for("fedavg")
    strategy = method.strategy_class()
    source, scope = inspect.getsource(strategy), dict(vars(inspect.getmodule(strategy)))
    assert "self.weights" in source
    exec(source.replace("self.weights", f"self.{attribute}"), scope)
    monkeypatch.setattr(type(method), "strategy_class", lambda _: scope[strategy.__name__])
    try:
        same = outcome(resume("fedavg").folder) == outcome(store.run("fedavg"))
    except hero_flwr.HeroError:
        same = False
    assert same == (attribute == "weights")


def test_a_half_done_sweep_ends_as_the_release_would(store, tmp_path, monkeypatch):
    cases.skip_slow_writes(monkeypatch)
    monkeypatch.setattr("hero_flwr.reports.write_report", lambda *_: [])
    whole, folder = (
        store.folder / "whole" / "sweep",
        shutil.copytree(store.folder / "stopped" / "sweep", tmp_path / "s"),
    )
    jobs = {job["method"]: job["folder"] for job in json.loads((whole / "sweep.json").read_text())["jobs"]}
    assert [rounds_done(folder / job) for job in jobs.values()] == [4, 3, -1, -1]
    finished = {file: file.stat().st_mtime_ns for file in folder.glob("*/*/results.csv")}
    assert len(finished) == 1 + 2  # a job, and the tuning trials

    done = hero_flwr.sweep(store.plan["sweep"], out=folder)
    assert {job["method"]: job["folder"] for job in done.jobs if job["status"] == "done"} == jobs
    assert [resumed_after(folder / job) for job in jobs.values()] == [[], [3], [], []]
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert sorted(os.listdir(folder / "tuning")) == sorted(os.listdir(whole / "tuning"))
    for job in jobs.values():
        assert outcome(folder / job) == outcome(whole / job)


def test_a_finished_run_is_returned_and_reported_beside_a_new_one(store, tmp_path):
    old, keys = shutil.copytree(store.run("fedavg"), tmp_path / "old"), store.plan["runs"]["fedavg"]
    afa = float(rows(old, "results")[0]["afa"])
    assert hero_flwr.run(keys, out=old).afa == afa
    assert resumed_after(old) == []
    new = hero_flwr.run(keys | {"method.name": "local"}, stream=old / "stream", out=tmp_path / "new")
    reported = hero_flwr.report(old, new.folder, out=tmp_path / "report")
    assert {row["method"]: row["afa"] for row in reported} == {"fedavg": afa, "local": new.afa}


def test_an_old_run_exports_to_the_predictions_of_the_old_export(store, tmp_path):
    old = store.folder / "export"
    new = hero_flwr.export(shutil.copytree(store.run("fedavg"), tmp_path / "run"), tmp_path / "export")
    then, now = (json.loads((folder / "manifest.json").read_text()) for folder in (old, new))
    assert {key: now[key] for key in ("method", "class_names")} == {key: then[key] for key in ("method", "class_names")}
    assert then["inputs"].items() <= now["inputs"].items()
    assert len(then["clients"]) == 4
    x = torch.tensor(datasets.load(DatasetSettings()).x[-200:])
    for first, second in zip(then["clients"], now["clients"], strict=True):
        before = torch.export.load(old / first["program"]).module()(x)
        assert before.argmax(1).unique().numel() > 1
        assert torch.equal(torch.export.load(new / second["program"]).module()(x), before)


@pytest.mark.slow
def test_old_kits_start_a_server_that_trusts_their_sites(store, tmp_path):
    kits = shutil.copytree(store.folder / "kits", tmp_path / "kits")

    def answers():
        try:
            return hero_flwr.deploy.check(kits / "north")
        except hero_flwr.RunError:
            return None

    with start_hero("deploy", "server", kits / "server") as server:
        try:
            wait_until(answers, server, seconds=120)
            found = [hero_flwr.deploy.check(kits / site, dataset="digits") for site in ("north", "south")]
        finally:
            server.terminate()
    assert [site["kit"] for site in found] == ["north, client 0", "south, client 1"]
    assert all("is trusted" in site["server"] and "parameters" in site["model"] for site in found)


def test_a_half_finished_run_of_format_1_resumes_reports_and_lends_its_stream(tmp_path):
    """Never regenerate this fixture: add one for a new format instead."""
    old = shutil.copytree(FIXTURES / "format-1", tmp_path / "old")
    settings = shutil.copy(old / "config.yaml", tmp_path / "settings.yaml")
    first_half = (old / "scores.csv").read_text()
    assert rounds_done(old) == 2

    resumed = hero_flwr.run(settings, out=old)
    fresh = hero_flwr.run(settings, stream=old / "stream", out=tmp_path / "fresh")
    assert (old / "scores.csv").read_text().startswith(first_half)
    assert resumed.afa == pytest.approx(fresh.afa, abs=1)  # another CPU type may differ in last bits
    for name, tensor in client_states(old)[0]["model"].items():
        assert tensor.numpy() == pytest.approx(client_states(fresh.folder)[0]["model"][name].numpy(), abs=1e-4)
    assert len(hero_flwr.report(old, fresh.folder, out=tmp_path / "report")) == 2
