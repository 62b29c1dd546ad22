"""Only seeds are averaged, and what is absent shows."""

import shutil

import pytest

import hero_flwr
from hero_flwr import files
from hero_flwr.reports import entries
from hero_flwr.reports.studies import EASY, HERO_GRID, JOINT_HARD, MILD

SCORES = "digits-scores-easy"


def afa(lines):
    return {line[0]: line[1] for line in lines}


def test_seeds_are_averaged_and_a_repeated_seed_counts_once(runs):
    for seed, score in enumerate([40, 50, 60]):
        folder = runs.add(afa=score, seed=seed)
    shutil.copytree(folder, runs.root / "copy")
    runs.add(afa=60, seed=2, engine__name="ray", dataset__path="/elsewhere")
    assert runs.texts()[SCORES] == [["fedavg", "50.00 ± 10.00", "10.00 ± 0.00", "50.00 ± 10.00", "3"]]
    assert len(runs.sections()[0].family.studies[0].repeats) == 2


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"stream": {"fingerprint": "0123456789"}}, "data 01234567"),
        ({"stream": {"benchmark_version": 2}}, "benchmark_version=2"),
        ({"card": {"version": 7}}, "method_version=7"),
        ({"versions__hero_flwr": "9.0"}, "versions.hero_flwr=9.0"),
        ({"stream__rounds": 9}, "rounds=9"),
        ({"stream__validation": 0.1}, "validation=0.1"),
        ({"train__epochs": 5}, "train.epochs=5"),
        ({"train__lr": 0.5}, "train.lr=0.5"),
        ({"train__replay": 5}, "fedavg + replay"),
        ({"method__weighting": "equal"}, "weighting=equal"),
        ({"model__name": "cnn"}, "cnn"),
        ({"dataset__name": "other"}, "other"),
        ({"cell": (3, 0)}, "α=3"),
        ({"record": {"tier": "extended"}}, "extended tier"),
        ({"metric": "ap"}, "Forgetting"),
        ({"record": {"stream_hash": "edited"}, "seed": 0}, "stream edited"),
    ],
)
def test_runs_that_differ_in_more_than_the_seed_are_kept_apart_and_the_reader_is_told(runs, change, told):
    runs.add(afa=40)
    runs.add(afa=60, **{"seed": 1} | change)
    sections = runs.sections()
    tables = [table for s in sections for table in s.tables if "-scores" in table.name or "-anchors" in table.name]
    assert {(cell.mean, cell.n) for table in tables for cell in table.cells if cell.n} == {(40, 1), (60, 1), (10, 1)}
    words = [
        word for t in tables for word in (t.caption, *(head.name for head in t.heads), *(line[0] for line in t.rows))
    ]
    assert told in " ".join([*words, *(section.family.title for section in sections)])


def test_a_methods_own_defaults_keep_it_in_the_table(runs):
    runs.add("fedavg", 40)
    runs.add("fedavg", 45, train__replay=20)
    runs.add("fedavg", 46, train__replay=50)
    runs.add("glfc", 50, train__lr=2.0, train__replay=250, train__epochs=3, model__head="full")
    runs.add("guess", 30, card={"fidelity": "approximation"})
    runs.add("joint", 90, card={"upper_bound": True})
    assert afa(runs.texts()[SCORES]) == {
        "fedavg": "40.00",
        "fedavg + replay [train.replay=20]": "45.00",
        "fedavg + replay [train.replay=50]": "46.00",
        "glfc + replay": "*50.00*",
        "guess (approximation)": "30.00",
        "joint (upper bound)": "90.00",
    }
    assert "train.lr is 0.05, but 2 for glfc + replay" in runs.tables()[SCORES].legend


def test_a_value_tuned_for_each_cell_is_one_row_unless_seeds_differ(runs):
    card = {"hyperparameters": {"train.lr": {"tuned": {"trials": [{}, {}], "on": {}, "metric": "validation_accuracy"}}}}
    runs.add(cell=EASY, train__lr=0.1, card=card)
    runs.add(cell=MILD, train__lr=0.2, card=card)
    assert list(afa(runs.texts()["digits-anchors"])) == ["fedavg"]
    runs.add(cell=MILD, train__lr=0.1, card=card, seed=1)
    assert list(afa(runs.texts()["digits-anchors"])) == ["fedavg [train.lr=0.1]", "fedavg [train.lr=0.2]"]


def test_failed_and_pending_jobs_show_and_an_incomplete_grid_is_marked(runs):
    for cell in HERO_GRID:
        runs.add("fedavg", 40, cell=cell)
        if cell != JOINT_HARD:
            runs.add("fedprox", 60, cell=cell)
    runs.add("fedavg", 42, seed=1)
    runs.unfinished("fedprox", seed=1)
    runs.unfinished("fedprox", cell=JOINT_HARD)
    runs.unfinished("fedavg", train__lr=1e6)
    runs.unfinished("later", "pending", train__replay=9)
    texts = runs.texts()
    assert [[line[i] for i in (0, 1, 7, 10)] for line in texts["digits-anchors"]] == [
        ["fedavg [train.lr=0.05]", "41.00 ± 1.41", "40.00 (n=1)", "1–2"],
        ["fedavg [train.lr=1000000]", "failed", "–", "0"],
        ["fedprox", "*60.00 (n=1)*", "failed", "1"],
        ["later + replay", "–", "–", "0"],
    ]
    whole, _, partial, _ = texts["digits-robustness"]
    assert (whole[1], whole[7]) == ("*40.00*", "9/9")
    assert (partial[1], partial[2], partial[3], partial[7]) == ("60.00†", "60.00†", "–", "8/9")
    assert texts["digits-best"][-1][1:3] == ["fedavg [train.lr=0.05]", "40.00† (n=1)"]
    assert all("†" in line[1] for line in texts["digits-effects"])


def test_a_mean_over_methods_takes_no_upper_bound_and_no_two_versions_of_one(runs):
    for cell, fall in ((EASY, 0), (MILD, 1)):
        runs.add("local", 50 - 2 * fall, cell=cell)
        runs.add("joint", 90 - 9 * fall, cell=cell, card={"upper_bound": True})
        for version in (1, 2):
            runs.add("fedavg", 50 - 7 * fall, cell=cell, card={"version": version})
    effects = runs.tables()["digits-effects"]
    assert (effects.rows[0][1].mean, effects.rows[0][4]) == (-2, "1")
    assert "fedavg [method_version=2], joint (upper bound)" in effects.legend


def test_tuning_trials_stay_out_and_damage_is_named(runs):
    folder = runs.add()
    shutil.copytree(folder, runs.root / "tuning" / "trial")
    runs.unfinished("local")
    assert [entry.status for entry in entries.find([runs.root])] == ["done", "failed"]
    files.write_json(runs.root / "sweep.json", {"jobs": [{}]})
    with pytest.raises(hero_flwr.InputError, match=r"sweep\.json is damaged"):
        entries.find([runs.root])
    (folder / "method.yaml").write_text("name: fedavg")
    with pytest.raises(hero_flwr.InputError, match=f"{folder} lack the field"):
        entries.find([runs.root])


def test_a_stored_summary_spares_parsing_the_logs(real_run, monkeypatch):
    stored = files.read(real_run / "report.json")
    monkeypatch.setattr("pandas.read_csv", None)
    assert entries.find([real_run])[0].summary == stored["summary"]
