import json
import math

import pandas as pd
import pytest
import torch
from graph_support import on_molecules, write_table
from support import QUICK

import hero_flwr
from hero_flwr import InputError, score
from hero_flwr.cli.shared import print_results
from hero_flwr.reports import entries, studies

NAMES = ["stage", "client", "task", "score"]
ROWS = [(0, 0, 0, 90), (0, 1, 1, 80), (1, 0, 0, 60), (1, 0, 1, 100), (1, 1, 1, 30), (1, 1, 0, 50.5)]
BY_HAND = (60.125, 20, 40.25)


def figures(scores):
    return scores["afa"], scores.af, scores.b10


@pytest.fixture
def stream():
    return hero_flwr.stream(QUICK)


def rows_of(stream, value=50.0):
    plan = stream.plan
    return [(s, k, t, value) for s in range(plan.stages) for k in range(plan.clients) for t in plan.met(k, s)]


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        [dict(zip(NAMES, row, strict=True)) for row in ROWS],
        [(*row[:3], torch.tensor(row[3])) for row in ROWS],
        pd.DataFrame(ROWS, columns=NAMES),
        pd.DataFrame(ROWS, columns=NAMES).set_index(NAMES[:3]),
    ],
)
def test_tables_in_memory(table):
    assert figures(score(table)) == BY_HAND


@pytest.mark.parametrize(("encoding", "sign"), [("utf-8-sig", ""), ("utf-16", " %")])
def test_a_file_from_a_spreadsheet(tmp_path, encoding, sign):
    lines = ["Résultats", "Stage;Client;Task;Score", *(";".join(map(str, r)).replace(".", ",") + sign for r in ROWS)]
    (tmp_path / "mine.csv").write_text("\r\n".join(lines), encoding)
    assert figures(score(tmp_path / "mine.csv")) == BY_HAND


@pytest.mark.parametrize(
    "keys",
    [
        {"method": "fd", "eval.every": 1, "stream.validation": 0.2, "train.pretrain_epochs": 1},
        {"stream.tasks": 3, "stream.skip": 0.4, "stream.slowdown": 2, "stream.rounds": 1},
        {"stream.partition": "pathological", "stream.clients": 5, "stream.pooled": False},
    ],
)
def test_our_own_scores_give_exactly_their_runs_figures(run, no_pages, tmp_path, keys):
    result = run(**keys)
    file = result.folder / "scores.csv"
    assert figures(score(file)) == figures(score(result.scores, result.folder)) == figures(result)
    assert figures(score(file, result.folder, out=tmp_path / "again")) == figures(result)
    scored = result.scores.query("split == 'test'").dropna(subset="score").drop(columns="samples")
    assert figures(score(scored, result.folder)) == pytest.approx(figures(result))


@pytest.mark.parametrize("lost", range(len(ROWS)))
def test_any_lost_row_is_noticed_without_the_stream(lost):
    with pytest.raises(InputError, match=f"missing .*client {ROWS[lost][1]}, stage {ROWS[lost][0]}"):
        score(ROWS[:lost] + ROWS[lost + 1 :])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([*ROWS, ROWS[2]], r"Row 6 .*client 0, stage 1, task 0\) is a duplicate"),
        ([*ROWS, (0, 0, 1, 5)], "first scores of the tasks 0, 1"),
        ([(0, 0, 0, math.nan), *ROWS[1:]], r"client 0, stage 0, task 0\) .* NaN"),
        ([(0, 0, 0, 101), *ROWS[1:]], "101.0 is outside 0 to 100"),
        ([(0, 0, 0, -math.inf)], "outside"),
        ([(0, 0, 0, "good")], "'good' is not a number"),
        ([(0.5, 0, 0, 1)], "column stage: 0.5"),
        ([(0, 0, 0, 1), (0, 2, 0, 1)], "every row of client 1"),
        ([(0, 0, 0, "5%"), (0, 1, 0, "0.5")], "percent sign"),
        ([(0, 0, 0, 50, 0)], "0 samples"),
        ([(0, 0, 1)], "a tuple"),
        ([{"stage": 0, "client": 0, "accuracy": 1}], "lacks the column task, score"),
        ([], "empty"),
        (3, "Pass a DataFrame"),
        ("nowhere.csv", "is not a file"),
    ],
)
def test_a_wrong_table_is_refused_by_name(table, message):
    with pytest.raises(InputError, match=message):
        score(table)


def test_the_stream_shows_what_the_table_cannot(stream):
    rows = rows_of(stream)
    for table, message in [
        (rows[:4], r"missing \(client 0, stage 1, task 0\)"),
        ([*rows, (0, 0, 1, 5)], "has not met"),
        ([*rows, (0, 4, 0, 5)], "clients are numbered 0 to 3"),
        ([(*row, 1000) for row in rows], "another number of samples"),
        (pd.DataFrame(rows, columns=NAMES).assign(round=2), "a round of another stage"),
    ]:
        with pytest.raises(InputError, match=message):
            score(table, stream)


def test_fractions_are_not_taken_for_percent(stream, no_pages, tmp_path):
    with pytest.raises(InputError, match="look like fractions"):
        score(rows_of(stream, 0.5), stream, out=tmp_path / "mine")
    assert not (tmp_path / "mine").exists()
    assert score(rows_of(stream, 0.5), stream, out=tmp_path / "mine", unit="fraction").afa == 50
    with pytest.raises(InputError, match="outside 0 to 1"):
        score(ROWS, unit="fraction")


def test_the_folder_is_sealed_and_never_taken_for_another_run(stream, run, no_pages, tmp_path):
    rows, out = rows_of(stream), tmp_path / "mine"
    with pytest.raises(InputError, match="out= needs it"):
        score(rows, out=out)
    result = score(rows, stream, out=out, method="<b>mine")
    assert "&lt;b&gt;mine" in result._repr_html_()
    assert score(rows[::-1], stream, out=out, method="<b>mine").summary == result.summary
    for attempt, message in [
        (lambda: score(rows_of(stream, 60), stream, out=out, method="<b>mine"), "other scores.*fresh=True"),
        (lambda: score(rows, stream, out=out), "another method's name"),
        (lambda: score(rows, stream, out=run().folder), "that hero_flwr trained"),
        (lambda: run("mine"), "no training to resume"),
        (lambda: hero_flwr.export(out, tmp_path / "models"), "no models"),
        (result.model, "no models"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    assert score(rows_of(stream, 60), stream, out=out, fresh=True).afa == 60
    assert [hero_flwr.Result(old).afa for old in (tmp_path / "set-aside").iterdir()] == [50]
    (out / "scores.csv").write_text((out / "scores.csv").read_text().replace("60.0", "70.0"))
    with pytest.raises(InputError, match="has been edited"):
        hero_flwr.report(out, out=tmp_path / "report")


def test_a_report_pairs_it_with_ours_and_invents_nothing(stream, run, tmp_path, capsys):
    ours = run("runs/ours")
    mine = score(rows_of(stream), stream, out=tmp_path / "runs/mine", method="FedAvg", train={"lr": 0.5})
    assert (mine.method, mine.fidelity) == ("FedAvg (own training)", "undeclared")
    assert mine.summary.keys() == ours.summary.keys()
    unknown = [key for key in mine.summary if any(word in key for word in ("bytes", "seconds", "memory", "replay"))]
    assert {mine[key] for key in [*unknown, "model", "torch_version", "best_round"]} == {None}
    print_results(hero_flwr.report(tmp_path / "runs", out=tmp_path / "report"), tmp_path)
    assert next(line for line in capsys.readouterr().out.splitlines() if "(own" in line).split()[-2:] == ["–", "–"]
    report = json.loads((tmp_path / "report/report.json").read_text())
    table = next(table for name, table in report["tables"].items() if "scores" in name)
    assert [row["Method"] for row in table["rows"]] == ["fedavg", mine.method]
    assert "train.lr is 0.05, but 0.5 for FedAvg (own training). Trained and scored outside" in table["notes"]
    assert "train.epochs" not in table["notes"]
    costs = next(table for name, table in report["tables"].items() if "costs" in name)["rows"][1]
    assert {value for key, value in costs.items() if key.endswith("mark")} == {"missing"}
    assert pd.read_csv(tmp_path / "report/paired.csv")["difference"][0] == pytest.approx(50 - ours.afa)


def test_it_joins_each_study_that_its_stated_settings_fit(stream, run, no_pages, tmp_path):
    for epochs in (1, 2):
        run(f"ours-{epochs}", train__epochs=epochs)
    score(rows_of(stream), stream, out=tmp_path / "open", method="open")
    score(rows_of(stream), stream, out=tmp_path / "two", method="two", train={"epochs": 2})
    (family,) = studies.arrange(entries.find([tmp_path]))
    assert {study.title: [row.label for row in study.rows] for study in family.studies} == {
        "digits, train.epochs=1": ["fedavg", "open"],
        "digits, train.epochs=2": ["fedavg", "open", "two"],
    }


def test_a_static_stream_is_reported_without_any_run_of_ours(tmp_path):
    stream = hero_flwr.stream(QUICK, stream={"scenario": "static", "tasks": 1})
    score(rows_of(stream), stream, out=tmp_path / "mine")
    assert [row["accuracy"] for row in hero_flwr.report(tmp_path / "mine", out=tmp_path / "report")] == [50]
    assert "no run's bytes were measured" in (tmp_path / "report/report.md").read_text()


def test_average_precision_keeps_its_name(no_pages, tmp_path):
    result = hero_flwr.run(on_molecules(write_table(tmp_path / "assays.csv")), out=tmp_path / "run")
    again = score(result.folder / "scores.csv", result.folder, out=tmp_path / "again")
    assert (again.metric, *figures(again)) == ("ap", *figures(result))
