"""A run that starts from an earlier one, and a finished run that is given more rounds."""

import shutil

import numpy as np
import pandas as pd
import pytest
from release import cases
from sklearn.datasets import load_digits
from support import QUICK, client_states, hero, outcome, pairs

import hero_flwr
from hero_flwr import InputError, files
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.methods import methods

pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore::hero_flwr.HeroWarning")]
ONE_TASK = {"stream.tasks": 1, "stream.participation": 0.5}


def final(result):
    return result.scores.query("round == round.max()").reset_index(drop=True)


@pytest.mark.parametrize("method", ["fedavg", "fedproto", "fedtgp"])
def test_more_rounds_continue_a_run_to_the_bits_of_a_straight_one(run, tmp_path, method):
    keys = ONE_TASK | {"method.name": method} | ({"method.server_epochs": 2} if method == "fedtgp" else {})
    short = run(**keys).afa
    continued, straight = (run(name, **keys, stream__rounds=5) for name in ("run", "straight"))
    assert outcome(continued.folder, ["diagnostics"]) == outcome(straight.folder, ["diagnostics"])
    assert (continued.afa, continued.summary["stream_hash"]) == (straight.afa, straight.summary["stream_hash"])
    assert [hero_flwr.Result(folder).afa for folder in (tmp_path / "set-aside").iterdir()] == [short]
    assert run(**keys, stream__rounds=5).afa == straight.afa


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"stream.rounds": 3}, "stream.rounds was 2 and is now 3"),
        (ONE_TASK, {"stream.rounds": 1}, "stream.rounds was 2 and is now 1"),
        (ONE_TASK, {"stream.rounds": 3, "train.lr": 0.3}, "train.lr was"),
        (ONE_TASK | {"train.replay": 9}, {"stream.rounds": 3}, "replay memory.*--from"),
    ],
)
def test_other_changes_to_a_finished_run_are_still_refused(run, first, second, message):
    before = outcome(run(**first).folder)
    with pytest.raises(InputError, match=message):
        run(**first | second)
    assert outcome(run(**first).folder) == before


def digits_table(path, classes, sites="ac"):
    digits = load_digits()
    rows = pd.DataFrame(digits.data).add_prefix("p").assign(digit=digits.target)
    rows["site"] = np.array(list("abc"))[np.arange(len(rows)) % 3]
    rows["split"] = np.where(np.arange(len(rows)) % 5, "train", "test")
    rows[rows["digit"].isin(classes) & rows["site"].isin(list(sites))].to_csv(path, index=False)
    names = {"name": "table", "path": path, "label": "digit", "client_column": "site", "split_column": "split"}
    return {f"dataset.{key}": value for key, value in names.items()} | {"stream.clients": None, "stream.tasks": 1}


def test_new_classes_and_a_new_site_leave_the_others_models_memories_and_prototypes_in_place(run, tmp_path):
    keys = {"method.name": "fedproto", "train.replay": 12}
    first = run("first", **keys | digits_table(tmp_path / "rows.csv", [1, 4, 7]))
    later = digits_table(tmp_path / "rows.csv", [0, 1, 4, 5, 7], "abc") | {"train.lr": 0, "stream.tasks": 2}
    second = run("second", start_from=first.folder, **keys | later)
    assert files.read(second.folder / "run.json")["from"]["clients"].keys() == {"0", "2"}
    old, new = client_states(first.folder)[1], client_states(second.folder)[2]
    assert np.array_equal(new["model"]["head.weight"][[1, 2, 4]], old["model"]["head.weight"])
    assert np.array_equal(new["model"]["extractor.1.weight"], old["model"]["extractor.1.weight"])
    labels = {
        row.numpy().tobytes(): [1, 4, 7][y] for row, y in zip(old["memory"]["x"], old["memory"]["y"], strict=True)
    }
    kept = [
        (labels.get(row.numpy().tobytes()), y) for row, y in zip(new["memory"]["x"], new["memory"]["y"], strict=True)
    ]
    assert {(label, [0, 1, 4, 5, 7][y]) for label, y in kept if label} == {(1, 1), (4, 4), (7, 7)}
    assert (second.folder / "preprocessing.json").read_text() == (first.folder / "preprocessing.json").read_text()


def test_it_goes_on_where_the_earlier_run_ended_resumes_without_that_and_is_reported_apart(run, tmp_path):
    keys = ONE_TASK | {"method.name": "lg_fedavg"}
    first = run("first", **keys)
    hero("run", *pairs(QUICK | keys), "train.lr=0", "--from", first.folder, "--out", tmp_path / "still")
    assert final(hero_flwr.Result(tmp_path / "still"))["score"].equals(final(first)["score"])
    second = run("second", start_from=first.folder, **keys)
    assert second.afa > first.afa
    hero_flwr.report(first.folder, second.folder, out=tmp_path / "report")
    assert "from=scratch" in (tmp_path / "report" / "report.md").read_text()
    with pytest.raises(InputError, match="began from"):
        run("second", start_from=tmp_path / "still", **keys)
    run("first", **keys, stream__rounds=3)
    with pytest.raises(InputError, match=r"has changed since.*drop --from"):
        run("second", start_from=first.folder, **keys)
    shutil.rmtree(first.folder)
    assert run("second", **keys, stream__rounds=3).scores["round"].max() == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method.name": "fedproto"}, "ran fedavg, and fedproto cannot use its state"),
        ({"model.name": "cnn"}, "another model than in the earlier run"),
        ({"start_from": "nowhere"}, "needs a finished run"),
    ],
)
def test_what_cannot_carry_over_is_refused_before_a_folder_is_made(run, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run("second", **{"start_from": run("first").folder} | change)
    assert not (tmp_path / "second").exists()


def test_a_class_may_not_go_missing(run, tmp_path):
    first = run("first", **digits_table(tmp_path / "a.csv", [1, 4, 7]))
    with pytest.raises(InputError, match="classes 7, which this one lacks"):
        run("second", start_from=first.folder, **digits_table(tmp_path / "b.csv", [1, 4, 5]))


@pytest.mark.parametrize(("name", "keeps_memory"), [("replay", True), ("ofcl", False)])
def test_a_memory_carries_over_only_without_records_beside_it(run, name, keeps_memory):
    keys = {"method.name": name, "train.replay": 5000, "stream.tasks": 2}
    first = run("first", **keys)
    second = run("second", start_from=first.folder, **keys)
    before, after = (len(client_states(result.folder)[0]["memory"]["y"]) for result in (first, second))
    assert (after > before) == keeps_memory


def test_a_method_whose_weights_all_belong_to_tasks_is_refused(run):
    keys = {"method.name": "fedweit", "stream.rounds": 1}
    with pytest.raises(InputError, match="its model cannot carry over"):
        run("second", start_from=run("first", **keys).folder, **keys)


@pytest.mark.before_release
@pytest.mark.parametrize("name", [name for name in methods() if name not in ("fedweit", "pfedmxf")])
def test_every_method_can_start_from_its_own_run(tmp_path, name):
    first = hero_flwr.run(cases.settings(name), out=tmp_path / "first")
    second = hero_flwr.run(cases.settings(name), start_from=first.folder, out=tmp_path / "second")
    assert outcome(second.folder, ["diagnostics"]) != outcome(first.folder, ["diagnostics"])
    assert read_checkpoint(second.folder)["round"] == read_checkpoint(first.folder)["round"]
