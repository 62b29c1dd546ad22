import shutil
import subprocess

import pytest
from support import QUICK

import hero_flwr
from hero_flwr import files
from hero_flwr.reports import contents
from hero_flwr.reports.runs import Run
from hero_flwr.reports.studies import EASY, HERO_GRID

TUNED = {"trials": [{}] * 6, "on": {"seed": [100, 101]}, "metric": "validation_accuracy"}
BY_HAND = {"hyperparameters": {"method.beta": {"value": 0, "meaning": "", "source": "set for this run"}}}
PAPER = {
    "names": {"fedavg": "FedAvg", "der": "DER++", "der [beta=0]": "DER", "digits": "Digits", "method.beta": "β"},
    "groups": {"Replay": "der", "Plain": ["fedprox", "fedavg"]},
    "ours": "der",
    "ablation": "der",
}


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(contents, "sections", contents.tabulated)


@pytest.fixture
def paper(runs):
    for seed in (0, 1):
        runs.add("fedavg", 20 + seed, seed=seed)
        runs.add(
            "fedprox",
            22 + seed,
            seed=seed,
            card={"hyperparameters": {"train.lr": {"value": 0.05, "meaning": "", "source": "tuned", "tuned": TUNED}}},
        )
        runs.add("der", 60 + seed, seed=seed, method__beta=0.5)
        runs.add("der", 50 + 3 * seed, seed=seed, method__beta=0.0, card=BY_HAND)
    return runs.root


def test_rows_are_named_grouped_and_ordered_in_every_table(paper):
    frames = hero_flwr.tables(paper, tables=PAPER)
    for name in ("digits-results", "digits-scores-easy", "digits-costs-easy"):
        rows = frames[name][["Group", "Method"]].to_numpy().tolist()
        assert rows == [["Replay", "DER++ (ours)"], ["Plain", "fedprox"], ["Plain", "FedAvg"]]
    results = frames["digits-results"]
    assert results["AFA"].tolist() == [60.5, 22.5, 20.5]
    assert results.attrs["caption"].startswith("Results on Digits, Easy: mean ±")
    budget = "6 candidates × 2 seeds (train.lr, by validation accuracy) for fedprox; none for DER++ (ours) and FedAvg."
    assert budget in results.attrs["notes"]


def test_order_hiding_and_names_of_variants(paper):
    layout = {"order": ["der [beta=0.0]", "fedavg"], "hide": "fedprox", "names": {"der": "DER++"}, "ours": "der"}
    labels = hero_flwr.tables(paper, tables=layout)["digits-results"]["Method"].tolist()
    assert labels == ["DER++ [beta=0] (ours)", "fedavg", "DER++ [beta=0.5] (ours)"]


def test_a_name_keeps_the_marks_that_it_does_not_spell_out(runs):
    runs.add("fedavg", train__replay=5)
    runs.add("fedavg")
    runs.add("rough", card={"fidelity": "approximation"})

    def labels(names):
        return hero_flwr.tables(runs.root, tables={"names": names})["digits-results"]["Method"].tolist()

    assert labels({"fedavg": "A", "rough": "R"}) == ["A", "A + replay", "R (approximation)"]
    assert labels({"fedavg + replay": "ER", "rough (approximation)": "R"}) == ["fedavg", "ER", "R (approximation)"]


def test_an_ablation_has_the_settings_that_differ_and_paired_differences(paper):
    table = hero_flwr.tables(paper, tables=PAPER)["digits-ablation-der-easy"]
    assert table[["Variant", "β", "AFA"]].to_numpy().tolist() == [["DER++", "0.5", 60.5], ["DER", "0", 51.5]]
    assert (table["ΔAFA"][1], table["ΔAFA deviation"][1]) == (-9, pytest.approx(2**0.5))
    assert hero_flwr.tables(paper)["digits-ablation-der-easy"]["Variant"].tolist() == ["der", "beta=0"]
    turned = hero_flwr.tables(paper, tables={"ablation": "der [beta=0]"})
    assert turned["digits-ablation-der-easy"]["ΔAFA"][1] == 9
    assert turned["digits-results"].set_index("Method")["AFA"]["der"] == 51.5


def test_any_number_can_be_a_column_in_every_cell_of_a_grid(runs):
    for cell in HERO_GRID:
        folder = runs.add(cell=cell)
    frames = hero_flwr.tables(runs.root, tables={"columns": ["h_stat", "payload_bytes_up"], "names": {"h_stat": "H"}})
    assert sum(column.endswith(" H") for name in frames if "results" in name for column in frames[name]) == 9
    assert frames["digits-results"]["Easy Payload up"][0] == Run(folder).summary["payload_bytes_up"]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"colums": ["afa"]}, "colums is not a key of the tables file. Did you mean columns"),
        ({"columns": ["afaa"]}, "no run has a number for afaa. Did you mean afa"),
        ({"columns": ["global_accuracy"]}, "repeat the runs with the setting that measures it"),
        ({"columns": ["method"]}, "no run has a number for method"),
        ({"names": {"fedavgg": "A"}}, "names: no run is of fedavgg. Did you mean fedavg"),
        ({"ours": "der [beta=2]"}, r"ours: no run is of der \[beta=2\]"),
        ({"order": "der [gamma=unset]"}, "order: no run is of"),
        ({"names": ["fedavg"]}, "names cannot hold .* Write it like"),
        ({"groups": {"A": "der", "B": "der"}}, "groups lists der twice"),
        ({"names": {"fedavg": "A", "fedprox": "A"}}, "would call two rows A"),
        ({"ablation": "fedavg"}, "only one choice of settings"),
        ({"hide": ["fedavg", "fedprox", "der"]}, "hides every row"),
        ({"captions": {"digits-result": "A"}}, "Did you mean digits-results"),
        ("absent.yaml", "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(paper, tmp_path, layout, message):
    with pytest.raises(hero_flwr.InputError, match=message):
        hero_flwr.report(paper, out=tmp_path / "report", tables=layout)
    assert not (tmp_path / "report").exists()


def test_an_unclear_full_method_is_refused(runs):
    runs.add("der", method__beta=1)
    runs.add("der", method__beta=2)
    with pytest.raises(hero_flwr.InputError, match=r"could be der \[beta=1\], der \[beta=2\]. Name the full"):
        hero_flwr.tables(runs.root, tables={"ablation": "der"})


def test_the_file_is_remembered_warns_once_it_no_longer_fits_and_can_be_forgotten(paper, tmp_path):
    file, out = tmp_path / "paper.yaml", paper / "report"
    file.write_text("names:\n  fedavg: FedAvg\n  der [beta=0]: DER\nours:\n")
    hero_flwr.report(paper, out=out, tables=file)
    file.unlink()
    for folder in ("003", "007"):
        shutil.rmtree(paper / folder)
    hero_flwr.report(paper, out=out)
    assert hero_flwr.tables(out)["digits-results"]["Method"][0] == "FedAvg"
    assert "no run is of der [beta=0]" in str(files.read(out / "report.json")["warnings"])
    with pytest.warns(hero_flwr.HeroWarning, match="does not fit"):
        assert hero_flwr.tables(paper)["digits-results"].equals(hero_flwr.tables(out)["digits-results"])
    hero_flwr.report(paper, out=out, tables={})
    assert hero_flwr.tables(out)["digits-results"]["Method"][0] == "fedavg"


def test_the_page_opens_with_the_result_and_promises_no_deviation_for_one_seed(runs, tmp_path):
    runs.add("fedavg", cell=EASY, record={"tier": "extended"})
    runs.add("fedprox", cell=EASY, record={"tier": "extended"})
    hero_flwr.report(runs.root, out=tmp_path / "report")
    text = (tmp_path / "report" / "report.md").read_text()
    assert text.split("\n\n")[1:3] == ["## digits", "Results on digits, Easy: one seed."]
    assert "deviation" not in text
    assert "interval" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs Debian's texlive-latex-recommended")
def test_the_latex_compiles_with_groups_and_any_names(paper, tmp_path):
    odd = {"groups": {"[50%] <b>&_#": "der"}, "captions": {"digits-results": r"\input{x} $ ε ≤ 8"}, "digits": 1}
    hero_flwr.report(paper, out=tmp_path / "report", tables=PAPER | odd)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path / "report", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert r"DER++ (ours) & \textbf{\boldmath 60.5}" in (tmp_path / "report/tables/digits-results.tex").read_text()
    assert "[50%] &lt;b&gt;&amp;_#" in (tmp_path / "report" / "report.html").read_text()


def test_a_users_metric_is_a_column_and_points_its_own_way(tmp_path):
    def errors(y_true, y_pred):
        return float((y_true != y_pred).mean())

    errors.lower_is_better = True
    keys = QUICK | {"eval.metrics": [errors]}
    found = [hero_flwr.run(keys, method=name, out=tmp_path / name)["errors"] for name in ("local", "fedavg")]
    table = hero_flwr.tables(tmp_path, tables={"columns": "errors"})["digits-results"]
    assert table["errors"].tolist() == found
    assert table["errors mark"].tolist() == ["best" * (value == min(found)) for value in found]
