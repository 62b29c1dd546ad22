"""The array script under bash, with the variable that Slurm would set."""

import json
import os
import subprocess
import sys

import pytest
from support import QUICK, hero, pairs
from torch import nn

import hero_flwr
from hero_flwr import InputError
from hero_flwr.cli.shared import split
from hero_flwr.sweeps.grid import plan

ODD = 'it\'s "odd" $(touch made) `touch made` %j\n#SBATCH --x'


def task(script, index, **options):
    variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(index)}
    return subprocess.run(["bash", script], env=variables, check=True, capture_output=True, text=True, **options)


def test_users_text_reaches_the_command_as_it_is(tmp_path, monkeypatch):
    echo = tmp_path / "echo"
    echo.write_text(f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([os.getcwd(), *sys.argv[4:]]))")
    echo.chmod(0o755)
    (tmp_path / ODD).mkdir()
    monkeypatch.chdir(tmp_path / ODD)
    monkeypatch.setattr(sys, "executable", str(echo))
    keys = {"sweep.train.lr": [1e-5, 0.1], "sweep.codec.up": [None, "int8"], "paths.mnist": ODD, "train.shuffle": False}
    made = hero_flwr.sweep({"extends": "demo", "engine.workers": 3}, out=ODD, slurm=True, **keys)
    header = made.script.read_text().partition("\n\n")[0]
    assert all(f"#SBATCH {option}" in header for option in ("--array=0-3\n", "--requeue", "--cpus-per-task=3"))
    directory, *arguments, _, out, _, shard = json.loads(task(made.script, 2, cwd=tmp_path).stdout)
    assert (directory, out, shard) == (str(tmp_path / ODD), str(tmp_path / ODD / ODD), "2/4")
    assert [job.entry() for job in plan(*split(arguments)).jobs] == made.jobs
    assert not list(tmp_path.rglob("made"))
    assert hero_flwr.status(out)["state"] == "pending"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slurm": True, "shards": 3}, "more than the sweep's 2 jobs"),
        ({"slurm": True, "shard": "0/2"}, "Drop --dry-run and --shard"),
        ({"slurm": True, "model": nn.Linear(64, 10)}, "only in this Python process"),
        ({"shards": 2}, "give --shard I/N"),
        ({"estimate": True}, "Add --dry-run"),
    ],
)
def test_what_no_script_can_do_is_refused(sweep, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep({"seed": [0, 1]}, **options)
    assert not (tmp_path / "sweep").exists()


@pytest.mark.before_release
def test_the_tasks_of_the_array_finish_the_sweep(tmp_path):
    hero("sweep", *pairs(QUICK), "sweep.seed=[0,1,2]", "--slurm", "--shards", 2, "--out", "grid", cwd=tmp_path)
    script = tmp_path / "grid" / "slurm" / "sweep.sbatch"
    assert "Report:" not in task(script, 1).stdout
    assert "Report:" in task(script, 0).stdout
    assert hero_flwr.status(tmp_path / "grid")["done"] == 3
