import json

import pytest
from support import FIXTURES, outcome

import hero_flwr
from hero_flwr import InputError, Result, files
from hero_flwr.reports.runs import Run

RANGE = [1e6, 0.0, 0.1]
TUNED = {"per_method": {"fedavg": {"tune": {"train.lr": RANGE}}}}


def test_the_best_on_validation_is_run_and_recorded(sweep, run, monkeypatch):
    done = sweep({"seed": [0]}, TUNED)
    assert [trial["status"] for trial in done.trials] == ["failed", "done", "done"]
    assert not done.failed
    still, moving = (Result(done.folder / trial["folder"]) for trial in done.trials[1:])
    assert (still.folder.parent.name, still.seed) == ("tuning", 100)
    (job,) = json.loads((done.folder / "sweep.json").read_text())["jobs"]
    assert (job["settings"]["train.lr"], job["settings"]["stream.validation"]) == (0.1, 0)
    entry = files.read(done.folder / job["folder"] / "method.yaml")["hyperparameters"]["train.lr"]
    assert (entry["value"], entry["tuned"]["range"], entry["tuned"]["choice"]) == (0.1, RANGE, 0.1)
    scores = [trial["validation_accuracy"] for trial in entry["tuned"]["trials"]]
    assert scores == [None, still.validation_accuracy, moving.validation_accuracy]
    assert outcome(done.folder / job["folder"]) == outcome(run(train__lr=0.1).folder)

    # Only the validation figure is looked at, and a job that has begun keeps its choice.
    flattering = {"validation_accuracy": 100.0, "accuracy": 0.0, "afa": 0.0}

    def recalled(run, real=Run.recalled.func):
        return real(run) | {"summary": real(run)["summary"] | (flattering if run.folder == still.folder else {})}

    monkeypatch.setattr(Run, "recalled", property(recalled, lambda *_: None))
    assert [job["settings"]["train.lr"] for job in sweep({"seed": [0, 1]}, TUNED).jobs] == [0.1, 0.0]
    with pytest.raises(InputError, match=r"tune\.train\.lr was"):
        sweep({"seed": [0]}, {"tune.train.lr": [0.1, 0.2]})


def test_no_choice_is_made_without_a_trial_that_broke(sweep, tmp_path):
    (tmp_path / "flag").touch()
    method = {"name": f"{FIXTURES}/probes.py:FAULTY", "flag": str(tmp_path / "flag"), "faults": {0: "raise"}}
    (job,) = sweep({}, {"method": method, "tune.method.in_round": [1]}).failed
    assert "Its tuning trial in tuning/" in job["error"]
    assert "a bug in the method" in job["error"]
    (job,) = sweep({}, {"tune.train.lr": [1e6]}).failed
    assert "Every tuning trial diverged" in job["error"]


def test_seeds_share_trials_and_cells_do_when_asked():
    config = {"sweep": {"method": ["local", "fedavg"], "setting": ["easy", "mild"], "seed": [0, 1, 2]}} | TUNED

    def trials(**overrides):
        found = hero_flwr.sweep(config, dry_run=True, **overrides).trials
        return len(found), {(trial["settings"]["seed"], trial["settings"]["stream.rho"]) for trial in found}

    assert trials() == (6, {(100, 0), (100, 0.5)})
    assert trials(tune_on={"setting": "rho-hard", "seed": [7, 8]}) == (6, {(7, 1), (8, 1)})
    assert trials(train__lr=0.1) == (0, set())


def test_a_pooled_stream_is_tuned_only_on_its_own_draw(sweep):
    pooled = {"stream.partition": "htfllib-dirichlet"} | TUNED
    assert {trial["settings"]["seed"] for trial in sweep({"seed": [3, 4]}, pooled, dry_run=True).trials} == {3, 4}
    with pytest.raises(InputError, match=r"on its test samples.*tune_on\.seed=null"):
        sweep({"seed": [3]}, pooled, tune_on__seed=100)


@pytest.mark.parametrize(("metric", "pick"), [("afa", max), ("af", min), ("validation_macro_f1", max)])
def test_another_metric_chooses_in_its_own_direction(sweep, no_pages, metric, pick):
    done = sweep({}, {"tune.train.lr": [0.0, 0.1], "tune_on": {"metric": metric, "seed": [7, 8]}})
    column = f"validation_{metric.removeprefix('validation_')}"
    means = {
        lr: sum(Result(done.folder / t["folder"])[column] for t in done.trials if t["varied"]["train.lr"] == lr) / 2
        for lr in (0.0, 0.1)
    }
    tuned = files.read(done.results[0].folder / "method.yaml")["hyperparameters"]["train.lr"]["tuned"]
    assert means[0.0] != means[0.1]
    assert tuned["choice"] == pick(means, key=means.get)
    assert [trial[column] for trial in tuned["trials"]] == pytest.approx(list(means.values()))
    assert tuned["budget"] == {"trials": 4, "candidates": 2, "seeds": 2, "rounds": 4, "metric": column}


def test_an_own_metric_chooses_and_a_new_choice_reuses_the_trials(sweep, tmp_path, no_pages):
    (tmp_path / "mine.py").write_text(
        "def misses(y, y_pred):\n    return (y != y_pred).sum()\nmisses.lower_is_better = True\n"
    )
    keys = {"tune.train.lr": [0.0, 0.1], "eval.metrics": [f"{tmp_path}/mine.py:misses"]}
    first = sweep({}, keys, tune_on__metric="af")
    with pytest.raises(InputError, match=r"tune_on\.metric was af and is now misses"):
        sweep({}, keys, tune_on__metric="misses")
    second = sweep({}, keys, tune_on__metric="misses", fresh=True)
    assert [done.jobs[0]["settings"]["train.lr"] for done in (first, second)] == [0.0, 0.1]
    assert len(list((second.folder / "tuning").iterdir())) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tune_on.metric": "macro-f1"}, "Did you mean macro_f1"),
        ({"tune_on.metric": "best_accuracy_on_test"}, "no metric of the validation split"),
        ({"tune_on.metric": "afa_task_aware"}, "needs eval.task_aware=true"),
        ({"tune_on.metric": "auroc"}, "needs two classes, and this data has 10"),
        ({"tune_on.metric": "bwt", "stream.tasks": 1}, "needs two tasks"),
    ],
)
def test_a_metric_that_the_trials_would_lack_is_refused_first(sweep, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        sweep({}, TUNED | keys)
    assert not (tmp_path / "sweep").exists()
