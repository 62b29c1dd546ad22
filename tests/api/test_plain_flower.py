import os
import subprocess
import sys

import pandas as pd
import pytest
from support import QUICK, ROOT

import hero_flwr
from hero_flwr import offline


@pytest.mark.slow
@pytest.mark.before_release
def test_the_plain_flower_app_stands_beside_our_fedavg(tmp_path):
    stream, runs = tmp_path / "stream", tmp_path / "runs"
    hero_flwr.stream(QUICK, stream__rounds=4, out=stream)
    command = [sys.executable, ROOT / "examples" / "plain_flower.py", stream, runs / "plain"]
    environment = os.environ | offline.local_ray_environment(tmp_path)  # so that Flower's Ray contacts nobody
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    plain = hero_flwr.Result(runs / "plain")
    ours = hero_flwr.run(stream=stream, engine="inprocess", out=runs / "fedavg")
    assert plain.scores.query("stage == 0")["score"].mean() > 60
    assert plain.afa == pytest.approx(ours.afa, abs=15)
    hero_flwr.report(runs, out=tmp_path / "report")
    pair = pd.read_csv(tmp_path / "report" / "paired.csv").iloc[0]
    assert (pair["method"], pair["other"], pair["n"]) == ("plain-flower", "fedavg", 1)
    assert pair["difference"] == pytest.approx(plain.afa - ours.afa)
