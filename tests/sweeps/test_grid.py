"""From a config to its jobs. Nothing here reads data."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import OWN_METHOD
from typer.testing import CliRunner

import hero_flwr
from hero_flwr import InputError, datasets
from hero_flwr.cli.main import app
from hero_flwr.config.reading import parse_overrides
from hero_flwr.sweeps.jobs import slug

GRID = {"sweep": {"method": ["local", "fedprox"], "stream": {"alpha": [100, 0.1], "rho": [0, 1]}, "seed": [0, 1, 2]}}


def plan(config, *pairs):
    return hero_flwr.sweep(config, dry_run=True, **parse_overrides(pairs))


def values(config, keys, *pairs):
    return [tuple(job["settings"].get(key) for key in keys.split()) for job in plan(config, *pairs).jobs]


def test_a_dry_run_prints_the_jobs_and_touches_no_data_or_folder(tmp_path, monkeypatch):
    monkeypatch.delattr(datasets, "load")
    done = CliRunner().invoke(app, ["sweep", "hero-small", "--dry-run", "--out", str(tmp_path / "out")])
    lines = done.stdout.splitlines()
    assert (done.exit_code, len(lines), lines[-1]) == (0, 46, "45 jobs")
    assert lines[0] == "setting=easy preset=demo method.name=local stream.alpha=100 stream.rho=0 seed=0"
    assert not (tmp_path / "out").exists()


def test_every_combination_comes_once_with_seeds_slowest_and_methods_fastest():
    assert values(GRID, "seed stream.alpha stream.rho method.name") == [
        (seed, alpha, rho, method)
        for seed in (0, 1, 2)
        for alpha in (100, 0.1)
        for rho in (0, 1)
        for method in ("local", "fedprox")
    ]


@pytest.mark.parametrize(
    ("pairs", "seeds"),
    [
        ("seed=7", {7}),
        ("sweep.seed=[4,5]", {4, 5}),
        ("sweep.seed=4", {4}),
        ("sweep.seed=[4,5] seed=5", {5}),
        ("seed=9 sweep.seed=[4,5]", {4, 5}),
        ("sweep.seed=null", {0}),
    ],
)
def test_an_override_narrows_or_replaces_an_axis(pairs, seeds):
    found = values(GRID, "seed", *pairs.split())
    assert ({seed for (seed,) in found}, len(found)) == (seeds, 8 * len(seeds))


def test_python_may_give_ranges_and_arrays():
    jobs = hero_flwr.sweep(dry_run=True, sweep={"seed": range(2), "train.lr": np.array([0.5, 1])}).jobs
    assert [job["varied"] for job in jobs] == [{"seed": s, "train.lr": lr} for s in (0, 1) for lr in (0.5, 1)]


def test_named_settings_stand_alone_or_pick_cells_out_of_a_grid():
    config = {"settings": {"few": {"stream.clients": 3}}, "sweep.setting": ["mild", "rho-hard", "few"]}
    assert values(config, "stream.alpha stream.rho stream.clients") == [(10, 0.5, None), (100, 1, None), (1, 0, 3)]
    assert [job["setting"] for job in plan(config, "stream.rho=1").jobs] == ["rho-hard", "few"]
    picked = values(GRID, "stream.alpha stream.rho", "sweep.setting=[easy,joint-hard]", "seed=0", "method=local")
    assert picked == [(100, 0), (0.1, 1)]


def test_a_method_has_its_own_keys_and_axes_and_an_axis_beats_them():
    config = {
        "train.lr": 0.3,
        "sweep.method": ["local", "fedprox", OWN_METHOD],
        "per_method": {"fedprox": {"train.lr": 0.2, "sweep.method.mu": [1, 2]}, "own_method.py:METHOD.train.lr": 0.1},
    }
    assert values(config, "train.lr method.mu") == [(0.3, None), (0.2, 1), (0.1, None), (0.2, 2)]
    assert set(values(config, "train.lr", "sweep.train.lr=[0.9]")) == {(0.9,)}
    assert len(plan(config, "per_method.fedprox.method.mu=5").jobs) == 3


def test_presets_lie_under_the_file_and_each_dataset_gets_its_path():
    config = {"stream.rounds": 3, "sweep.preset": ["htfl-har", "htfl-domainnet", "fashion-mlp"]}
    paths = ["paths.htfl-har=/a", "paths.pfllib=/b", "paths.fashion-mnist=/c"]
    assert values(config, "model.name stream.rounds dataset.path", *paths) == [
        ("HtFE-sen-8", 3, "/a"),
        ("HtFE-img-4", 3, "/b"),
        ("mlp", 3, "/c"),
    ]
    assert values(config, "model.name dataset.path", "dataset.name=fashion-mnist", "dataset.path=/d") == [("mlp", "/d")]


def test_a_file_narrows_the_sweep_that_it_extends_and_finds_its_neighbours(tmp_path):
    (tmp_path / "mine.yaml").write_text("dataset: fashion-mnist\n")
    (tmp_path / "data").mkdir()
    text = "extends: hero-small\r\nseed: 3\r\nsetting: mild\r\nsweep.preset: [mine.yaml]\r\npaths: {mine: data}\r\n"
    (tmp_path / "s.yaml").write_text(text, encoding="utf-8-sig")
    assert values(tmp_path / "s.yaml", "seed stream.rho dataset.path") == [(3, 0.5, str(tmp_path / "data"))] * 3


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("sweep.stream.rho=[0,1.5]", r"stream.rho=1.5 is out of range.*\n.*job method.name=local .*stream.rho=1.5"),
        ("sweep.stream.alfa=[1,2]", "Did you mean stream.alpha"),
        ("sweep.method=[local,fedavgg]", "Did you mean fedavg"),
        ("sweep.model=[mlp,cnnn]", "Did you mean cnn"),
        ("method.mu=1", "For the method local"),
        ("seed=[0,1]", r"write sweep.seed=\["),
        ("sweep.seed=[]", "empty list"),
        ("sweep.seed=[{a:1}]", "plain values"),
        ("sweep.stream.alpha=[1,1.0]", "the same experiment"),
        ("sweep.engine.workers=[1,2]", "cannot vary"),
        ("sweep.extends=[demo]", "Use sweep.preset"),
        ("per_method.local.engine.threads=2", "holds for the whole sweep"),
        ("per_method.local.sweep.preset=[demo]", "belongs in the sweep's own config"),
        ("sweep=3", "sweep is a section"),
        ("setting=eazy", "Did you mean easy"),
        ("setting=mild", "mild has stream.alpha=10, which the sweep leaves out"),
        ("setting=easy stream.rho=1", "Drop stream.rho=1"),
        ("paths.cifar1000=/a", "Did you mean cifar100"),
        ("sweep.dataset=[cifar10,cifar100] dataset.path=/a", "paths.cifar10=FOLDER paths.cifar100=FOLDER"),
        ("keep_state=some", "true or false"),
        ("tune.stream.rounds=[1,2]", "no hyperparameter"),
        ("tune.train.lr=[1,2] sweep.train.lr=[1,2]", "both swept and tuned"),
        ("tune.train.lr=[1,-2]", "train.lr=-2 is out of range"),
        ("tune.train.lr=[1,2] tune_on.stream.validation=0", "needs a validation split"),
    ],
)
def test_bad_input_is_explained(pairs, message):
    with pytest.raises(InputError, match=message):
        plan(GRID, *pairs.split())


@pytest.mark.parametrize("section", ["sweep", "tune"])
def test_too_many_jobs_are_refused_before_they_are_listed(section):
    huge = {f"train.{key}": list(range(1, 1001)) for key in ("lr", "epochs", "batch_size", "replay")}
    with pytest.raises(InputError, match=r"may have 10,000 jobs .* 1,000,000,000,000"):
        plan({section: huge})


def test_run_and_sweep_each_refuse_the_others_config(tmp_path):
    with pytest.raises(InputError, match="Use `hero sweep`"):
        hero_flwr.run("hero-core", out=tmp_path / "run")
    with pytest.raises(InputError, match="nothing to sweep"):
        hero_flwr.sweep("demo", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text() | st.sampled_from(["../..", "<b>a_b&c</b>", "-rf", "é" * 300]))
def test_any_text_gives_a_plain_folder_name(text):
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", slug(text))
