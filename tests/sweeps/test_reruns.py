"""A sweep's folder over several runs of the command."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support import FIXTURES, QUICK, pairs, rounds_done
from typer.testing import CliRunner

import hero_flwr
from hero_flwr import InputError, RunError, files, streams
from hero_flwr.cli.main import app


def listed(root):
    return json.loads((root / "sweep.json").read_text())["jobs"]


def test_a_rerun_adds_values_and_axes_and_refuses_other_changes(sweep, monkeypatch):
    generated, generate = [], streams.generate
    monkeypatch.setattr(streams, "generate", lambda *given: generated.append(given) or generate(*given))
    first = sweep({"method": ["local"], "setting": ["mild"]})
    (job,), root = listed(first.folder), first.folder
    assert (job["status"], job["error"], job["setting"], job["method"]) == ("done", None, "mild", "local")
    assert job["varied"] == {"method.name": "local", "stream.alpha": 10, "stream.rho": 0.5}
    assert job["settings"].items() >= {"dataset.name": "digits", "model.name": "mlp", "stream.tasks": 2}.items()
    stamp = (root / job["folder"] / "results.csv").stat().st_mtime_ns

    wider = {"method": ["local", "fedavg"], "setting": ["mild"], "seed": [0]}
    second = sweep(wider, engine__workers=3)
    assert [result.method for result in second.results] == ["local", "fedavg"]
    assert len(generated) == len({result.stream_hash for result in second.results}) == 1

    assert len(sweep(wider, method="fedavg").jobs) == 1
    assert [job["status"] for job in listed(root)] == ["done", "done"]
    with pytest.raises(InputError, match=r"train.lr was 0.05 and is now 0.1"):
        sweep(wider, train__lr=0.1)
    assert len(listed(root)) == 2
    assert (root / job["folder"] / "results.csv").stat().st_mtime_ns == stamp

    (root / "sweep.json").write_text('{"jobs": [{"folder": "../elsewhere"}]}')
    with pytest.raises(InputError, match=r"sweep\.json is damaged"):
        sweep(wider)


def test_a_diverged_job_is_marked_and_the_rest_go_on(sweep, tmp_path):
    keys = QUICK | {"sweep.method": "[local,fedavg]", "per_method.local.train.lr": 1e6, "keep_state": "false"}
    done = CliRunner().invoke(app, ["sweep", *pairs(keys), "--out", str(tmp_path / "sweep")])
    assert (type(done.exception), done.exception.exit_status) == (RunError, 1)
    assert "1 of 2 jobs failed" in str(done.exception)
    assert "2/2 jobs, 1 failed" in done.stderr
    bad, good = listed(tmp_path / "sweep")
    assert (bad["status"], good["status"]) == ("failed", "done")
    assert all(words in bad["error"] for words in ("round 1", "client 0", "the tensor"))
    assert rounds_done(tmp_path / "sweep" / bad["folder"]) == 0
    assert not (tmp_path / "sweep" / good["folder"] / "state").exists()
    with pytest.raises(RunError, match="keep_state=false"):
        hero_flwr.export(tmp_path / "sweep" / good["folder"], tmp_path / "models")

    cured = sweep({"method": ["local", "fedavg"]})  # a failed job may change its settings
    assert [job["status"] for job in listed(cured.folder)] == ["done", "done"]
    assert cured.jobs[1]["folder"] == good["folder"]


def test_files_of_one_name_in_two_folders_are_two_methods(sweep, tmp_path):
    """And a method's name stays text."""
    for number in (0, 1):
        (tmp_path / str(number)).mkdir()
        declared = f"Method(name='../<b>a_b&c</b>{number}', strategy=Strategy, client=Client)"
        (tmp_path / str(number) / "odd one.py").write_text(f"from hero_flwr import *\nMETHOD = {declared}\n")
    axes = {"method": [f"{tmp_path}/{number}/odd one.py:METHOD" for number in (0, 1)]}
    jobs = sweep(axes).jobs
    assert [(job["status"], job["method"]) for job in jobs] == [("done", f"../<b>a_b&c</b>{n}") for n in (0, 1)]
    assert all(job["folder"].startswith("jobs/b-a_b-c-b") for job in jobs)
    assert sweep(axes).jobs == jobs


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"model": ["mlp", ["mlp", f"{FIXTURES}/parts.py:with_batch_norm"]]}, "fedavg needs every client"),
        ({"stream.tasks": [2, 11]}, r"has 10 classes.*\n.*job stream.tasks=11"),
        ({"stream.clients": [4, 2000]}, "job stream.clients=2000"),
        ({"dataset": ["digits", "pfllib"]}, "paths.pfllib=PATH"),
    ],
)
def test_an_impossible_job_stops_the_sweep_before_any_starts(sweep, tmp_path, axes, message):
    with pytest.raises(InputError, match=message):
        sweep(axes)
    assert not (tmp_path / "sweep" / "jobs").exists()


def test_a_busy_foreign_or_small_folder_is_refused(sweep, tmp_path, monkeypatch):
    with files.lock(tmp_path / "sweep" / ".lock", ""), pytest.raises(InputError, match="Another sweep is using"):
        sweep({"seed": [0]})
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="keep_state=false"):
        sweep({"seed": [0]})
    (tmp_path / "sweep" / "notes.txt").touch()
    with pytest.raises(InputError, match="already holds other files"):
        sweep({"seed": [0]})


def test_conditions_and_lists_are_axes_and_named_settings(sweep, no_pages):
    axes = {"setting": ["plain", "slow"], "eval.models": [[], ["global", "local"]]}
    slow = {"codec.up": "int8", "network": {"up_mbps": [1, 10]}}
    keys = {"settings": {"plain": {"codec.up": "none"}, "slow": slow}}
    done = sweep(axes, keys)
    assert [job["status"] for job in done.jobs] == ["done"] * 4
    assert [job["settings"].get("network.up_mbps") for job in done.jobs] == [None, None, [1, 10], [1, 10]]
    assert [job["settings"].get("eval.models") for job in done.jobs] == [None, ["local", "global"]] * 2
    assert sweep(axes, keys).jobs == done.jobs
    assert sweep(axes, keys, eval__models=["local", "global"]).jobs == done.jobs[1::2]
