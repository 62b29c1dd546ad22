"""The engine's settings that are part of a run's identity."""

import pandas as pd
import pytest
from support import QUICK, outcome

import hero_flwr
from hero_flwr import InputError
from hero_flwr.engine.common.folder import default_folder
from hero_flwr.engine.experiment import prepare

pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.mark.parametrize(
    ("key", "released", "other"),
    [("precision", "fp32", "tf32"), ("gpu_fast", False, True), ("cuda_graphs", False, True)],
)
def test_only_a_value_other_than_the_released_one_names_another_run(key, released, other):
    unset, same, changed = (
        default_folder(prepare(QUICK | keys)) for keys in ({}, {f"engine.{key}": released}, {f"engine.{key}": other})
    )
    assert unset == same != changed


def test_precisions_are_never_mixed_in_a_run_or_in_a_report_s_row(run, tmp_path):
    run("plain", stream__rounds=1)
    run("mixed", stream__rounds=1, engine__precision="bf16")
    assert "precision" not in (tmp_path / "plain" / "config.yaml").read_text()
    assert outcome(tmp_path / "plain")["server"] != outcome(tmp_path / "mixed")["server"]
    with pytest.raises(InputError, match=r"engine\.precision was fp32 and is now bf16"):
        run("plain", stream__rounds=1, engine__precision="bf16")
    with pytest.raises(InputError, match=r"engine\.precision was bf16 and is now fp32"):
        run("mixed", stream__rounds=1)
    hero_flwr.report(tmp_path / "plain", tmp_path / "mixed", out=tmp_path / "report")
    scores = pd.read_csv(next(tmp_path.rglob("digits-scores-*.csv")))
    assert scores.filter(like="AFA n").to_dict("list") == {"Other AFA n": [1], "engine.precision=bf16 AFA n": [1]}
