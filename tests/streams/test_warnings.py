"""What `hero data` shows, and the warnings that data and streams draw before a run and in its report."""

import dataclasses
import json
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import QUICK
from typer.testing import CliRunner

import hero_flwr
from hero_flwr import datasets, files
from hero_flwr.cli.main import app
from hero_flwr.cli.shared import print_results
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets import Dataset, cache
from hero_flwr.engine.common import own_data
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.errors import HeroWarning
from hero_flwr.methods import method_for
from hero_flwr.streams.class_counts import ClassCounts, data_warnings


def counted(train, test, **more):
    y = np.concatenate([np.repeat(np.arange(len(counts)), counts) for counts in (train, test)])
    return Dataset(np.zeros((len(y), 1), np.float32), y, sum(train), list("abcdefg")[: len(train)], "table", **more)


@pytest.fixture
def rare(tmp_path):
    """A tenth of the rows is fraud, at each of two banks."""
    rows = np.arange(80)
    amount = np.random.default_rng(0).normal(size=80).round(2)
    label, split = np.where(rows % 10, "normal", "fraud"), np.where(rows < 60, "train", "test")
    frame = pd.DataFrame(
        {"amount": amount, "bank": np.where(rows // 10 % 2, "north", "south"), "split": split, "label": label}
    )
    frame.to_csv(tmp_path / "rare.csv", index=False)
    columns = {"label": "label", "split_column": "split", "client_column": "bank"}
    return {"name": "table", "path": str(tmp_path / "rare.csv"), **columns}


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([50, 50], [10, 10], None),
        ([70, 30], [14, 6], None),
        ([97, 3], [97, 3], "always predicting 'a' has an accuracy of 97.00%"),
        ([50, 50], [1, 9], "always predicting 'b' has an accuracy of 90.00%"),
        ([9] * 7, [9, 1, 1, 1, 1, 1, 1], "60.00%"),
        ([9] * 3, [14, 5, 1], "70.00%"),
        ([9] * 3, [10, 5, 5], None),
        ([9, 9, 0], [3, 3, 2], "The class 'c' has no training sample"),
        ([9, 9, 1, 1], [3, 3, 0, 0], "The classes 'c', 'd' have no test sample"),
        ([9, 9, 0], [3, 3, 0], None),
    ],
)
def test_which_counts_draw_a_warning(train, test, expected):
    assert [expected in text for text in data_warnings(counted(train, test))] == [True] * bool(expected)


def test_a_readers_warning_survives_the_cache(tmp_path):
    for read in (lambda _: counted([2, 2], [1, 1], warnings=("Look again.",)), None):
        assert data_warnings(cache.cached("mine", tmp_path, 1, read)) == ["Look again."]


def test_hero_data_shows_what_was_understood(rare):
    facts = hero_flwr.data(**rare)
    assert facts["class_counts"] == [
        {"name": "fraud", "train": 6, "test": 2},
        {"name": "normal", "train": 54, "test": 18},
    ]
    assert facts["client_counts"] == [{"name": name, "train": 30, "test": 10} for name in ("north", "south")]
    assert (facts["features"], facts["majority_baseline"], facts["domain_counts"]) == (["amount"], 90, [])
    arguments = ["data", "table", *(f"{key}={value}" for key, value in rare.items())]
    assert json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout) == facts
    shown = " ".join(CliRunner().invoke(app, arguments).output.split())
    for part in (
        "majority baseline 90.00%",
        "amount: a number",
        "fraud 6 2",
        "north 30 10",
        "Warning: The classes are imb",
    ):
        assert part in shown


def test_hero_data_takes_the_arguments_of_a_run(rare, tmp_path):
    def hero(*arguments):
        return json.loads(CliRunner().invoke(app, ["data", *arguments, "--json"], catch_exceptions=False).stdout)

    others = ["engine.name=inprocess", "method=fedprox", "per_method.local.train.lr=0.1"]
    pairs, config = [f"dataset.{key}={value}" for key, value in reversed(rare.items())], tmp_path / "run.yaml"
    config.write_text(json.dumps({"dataset": rare | {"path": "rare.csv"}, "train": {"lr": 0.1}}))
    assert hero(*pairs, *others) == hero(str(config)) == hero("table", *pairs, others[0]) == hero_flwr.data(**rare)
    assert len(hero("stream.clients=4")["client_counts"]) == 4
    for arguments, message in {
        (str(config), "train.rate=1"): "train.rate is not a setting",
        (str(config), "sweep.seed=[0,1]"): "belongs to a sweep",
        (rare["path"],): "hero data table --path",
    }.items():
        with pytest.raises(hero_flwr.InputError, match=message):
            hero(*arguments)


def test_hero_data_describes_objects(rare):
    options = {key: value for key, value in rare.items() if key not in ("name", "path")}
    of_frame, of_file = hero_flwr.data(pd.read_csv(rare["path"]), **options), hero_flwr.data(**rare)
    for key in ("features", "class_counts", "client_counts", "warnings"):
        assert of_frame[key] == of_file[key]
    x, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    facts = hero_flwr.data((x, y), partition=[range(8), range(8, 40)])
    assert [row["train"] + row["test"] for row in facts["client_counts"]] == [8, 32]


def test_categories_can_name_a_column_with_dots(tmp_path):
    rows = np.arange(40)
    pd.DataFrame({"ward": rows % 3, "ward.1": rows % 5, "label": rows % 2}).to_csv(tmp_path / "a.csv", index=False)
    categories = {"ward": list("012"), "ward.1": list("01234")}
    table = {"name": "table", "path": tmp_path / "a.csv", "label": "label", "categories": categories}
    facts = hero_flwr.data(**table)
    assert facts["shape"] == [8]
    assert hero_flwr.stream(dataset=table, stream={"clients": 2}).fingerprint == facts["fingerprint"]


def test_hero_data_and_hero_stream_describe_what_clients_get():
    dealing = {"partition": "pathological", "clients": 3}
    with pytest.warns(HeroWarning, match="'6', '7', '8', '9'") as caught:
        stream = hero_flwr.stream(stream=dealing, seed=1)
    facts = hero_flwr.data("digits", stream=dealing, seed=1)
    assert facts["warnings"] == [str(item.message) for item in caught]
    assert [row["train"] for row in facts["client_counts"]] == stream.shards["train"].sizes[:, 0].tolist()
    assert facts["train"] + facts["test"] + facts["unused"] == 1797
    shown = CliRunner().invoke(app, ["data", "digits", "stream.class_order=[9,8,7,6,5,4,3,2,1,0]"]).output
    assert "Tasks:\n  0: 8, 9\n  1: 6, 7\n" in shown


def test_a_site_reveals_only_that_its_data_draws_a_warning(tmp_path):
    config = prepare_for_own_data({"stream.scenario": "static"}, clients=2).config
    sites = [
        SimpleNamespace(client=k, site=name, own_data=own_data.site_stream(config, data, "static", k)[1])
        for k, (name, data) in enumerate({"north": counted([9, 9], [3, 3]), "south": counted([9, 1], [9, 1])}.items())
    ]
    files.write_json(tmp_path / "run.json", {"warnings": ["Earlier."]})
    method = method_for("fedavg")
    job = Job(tmp_path, "id", True, config, method, method.settings())
    for _ in range(2):  # a server may stop before its first checkpoint
        (text,) = own_data.record_warnings(job, sites)
    assert "south" in text and "90" not in text
    assert files.read(tmp_path / "run.json")["warnings"] == ["Earlier.", text]


def test_a_run_warns_and_keeps_the_baseline_beside_its_score(rare, run, capsys):
    with pytest.warns(HeroWarning, match="imbalanced"):
        result = run(dataset=rare, stream={"scenario": "static", "tasks": 1, "clients": 2})
    assert pd.read_csv(result.folder / "results.csv")["majority_baseline"].item() == 90
    page = result.report.read_text()
    assert "The classes are imbalanced" in page and "Majority baseline" in page and ">90.00<" in page
    print_results([result.summary], result.report)
    header, _, row = (line.split() for line in capsys.readouterr().out.splitlines()[:3])
    assert (header[4:6], row[5]) == (["Accuracy", "Majority"], "90.00")


def test_a_sweep_names_unused_classes_once(tmp_path, no_pages, monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.write_report", lambda *_: [])
    keys = {"stream.partition": "pathological", "stream.clients": 3, "stream.tasks": 1, "stream.rounds": 1}
    with pytest.warns(HeroWarning) as caught:
        hero_flwr.sweep(QUICK | keys | {"sweep.seed": [0, 1]}, out=tmp_path)
    (text,) = [str(item.message) for item in caught if item.category is HeroWarning]
    assert "leaves 4 of 10 classes unused. The classes '6', '7', '8', '9' have no sample" in text
    assert [json.loads(file.read_text())["warnings"] for file in tmp_path.glob("jobs/*/run.json")] == [[text]] * 2


def test_clean_data_draws_none_and_a_stream_counts_its_own_splits(run, no_pages):
    with warnings.catch_warnings(action="error", category=HeroWarning):
        assert 10 <= run().majority_baseline < 11
    digits = datasets.load(DatasetSettings())
    stream = hero_flwr.stream(stream={"partition": "pathological", "clients": 5})
    untested = dataclasses.replace(digits, train=len(digits.y))
    assert ClassCounts.of(untested).majority_baseline is None
    assert ClassCounts.of(untested, stream).test.sum() == stream.audit["samples"]["test"]
    assert data_warnings(untested, stream) == []
