"""The scores beyond HERO's three, against the final models' own predictions."""

import numpy as np
import pytest
import torch
from release import cases
from sklearn import metrics as sk
from sklearn.datasets import load_breast_cancer
from support import QUICK, client_states, outcome

import hero_flwr
from hero_flwr import InputError
from hero_flwr.config.evaluation import EvalSettings
from hero_flwr.reports.runs import Run

pytestmark = pytest.mark.usefixtures("no_pages")
EVERYTHING = {"eval.task_aware": True, "eval.future": True, "eval.models": ["local", "global"], "eval.flops": True}
METRICS = """
import numpy as np

def errors(y_true, y_pred):
    return float((y_true != y_pred).mean())

errors.lower_is_better = True

def confidence(labels, probabilities):
    return probabilities[np.arange(len(labels)), labels].mean()

def raises(labels, probabilities):
    return {}["absent"]

def rows(labels, probabilities):
    return probabilities

def undefined(labels, probabilities):
    return float("nan")

def seed(labels, probabilities):
    return 1
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "my_metrics.py").write_text(METRICS)
    return lambda name: f"{tmp_path}/my_metrics.py:{name}"


def predictions(result, stage=0):
    """Labels and scores for all clients' test samples of the tasks up to `stage`."""
    labels, scores = [], []
    for client in range(result.summary["clients"]):
        for earlier in range(stage + 1):
            for x, y in hero_flwr.loader(result.folder / "stream", client, earlier, split="test"):
                with torch.no_grad():
                    labels.append(y), scores.append(result.model(client, normalize=False)(x))
    return torch.cat(labels).numpy(), torch.cat(scores)


def test_class_scores_and_own_metrics_are_those_of_the_final_model(run, own):
    result = run(stream__scenario="static", stream__tasks=1, eval__metrics=[own("errors"), own("confidence")])
    labels, scores = predictions(result)
    best, summary, read = scores.argmax(1).numpy(), result.summary, Run(result.folder)
    assert summary["balanced_accuracy"] == pytest.approx(100 * sk.balanced_accuracy_score(labels, best))
    assert summary["macro_f1"] == pytest.approx(100 * sk.f1_score(labels, best, average="macro"))
    assert (read.confusion.to_numpy() == sk.confusion_matrix(labels, best)).all()
    assert summary["errors"] == pytest.approx(1 - summary["accuracy"] / 100)
    assert summary["confidence"] == pytest.approx(scores.softmax(1).numpy()[np.arange(len(labels)), labels].mean())
    assert [read.direction(name) for name in ("errors", "confidence", "af", "stored_bytes")] == [-1, 1, -1, -1]
    assert "auroc" not in summary


def test_two_classes_have_an_auroc(tmp_path):
    keys = QUICK | {"stream.tasks": 1, "stream.rounds": 1, "train.lr": 0.002}
    result = hero_flwr.run(keys, dataset=load_breast_cancer(return_X_y=True), out=tmp_path / "run")
    labels, scores = predictions(result)
    expected = sk.roc_auc_score(labels, (scores[:, 1] - scores[:, 0]).numpy())
    assert 0.55 < expected < 1 and result.summary["auroc"] == pytest.approx(expected, abs=0.005)


def test_further_scores_change_no_training(run, own):
    keys = {"train.replay": 10, "stream.rho": 1, "stream.tasks": 3, "stream.validation": 0.2}
    plain, scored = run("plain", **keys), run("scored", **keys, **EVERYTHING, eval__metrics=[own("errors")])
    first, second = (outcome(result.folder, ["scores", "diagnostics"]) | {"clients": 0} for result in (plain, scored))
    assert first == second
    summary = scored.summary
    assert summary["afa_task_aware"] > summary["afa"] == summary["afa_global_model"] != summary["afa_local_model"]
    assert summary["stored_bytes"] == summary["replay_bytes"] == plain.summary["replay_bytes"] >= 10 * 64
    assert summary["validation_errors"] == pytest.approx(1 - summary["validation_accuracy"] / 100)
    own_columns = {name for name in summary if name != "errors" and not name.startswith("validation_")}
    for name in own_columns:
        with pytest.raises(ValueError, match="column"):
            EvalSettings(metrics=[f"file.py:{name}"])


def test_the_next_task_follows_each_clients_order_and_an_untrained_model_transfers_nothing(run):
    result = run(eval__future=True, stream__rho=1, stream__tasks=3, train__lr=0)
    orders = hero_flwr.files.read(result.folder / "stream" / "orders.json")["orders"]
    rows = result.table("metrics").query("model == 'global'")
    assert [list(rows[rows["client"] == k]["task"]) for k in range(4)] == [order[1:] for order in orders]
    assert result.summary["fwt"] == 0


def test_prototypes_have_no_score_for_a_class_that_nobody_has_met(run):
    assert run(eval__future=True, method__name="fedproto").summary["fwt"] is None


def test_the_local_model_of_a_single_client_is_the_global_one(run):
    summary = run(stream__clients=1, eval__models=["local", "global"]).summary
    assert summary["afa_local_model"] == pytest.approx(summary["afa_global_model"])


def test_a_personal_method_has_a_global_score_only_if_it_has_that_model(run):
    keys = {"eval.models": ["global", "local"], "stream.rounds": 1, "stream.tasks": 1}
    blended, plain = run("fedala", method__name="fedala", **keys).summary, run("fedavg", **keys).summary
    assert blended["afa_global_model"] == pytest.approx(plain["afa"])  # after one round, FedALA's is FedAvg's
    assert blended["afa_local_model"] == blended["afa"]
    assert run("fd", method__name="fd", **keys).summary["afa_global_model"] is None


@pytest.mark.parametrize("method", ["fedweit", "tagfed"])
def test_task_networks_score_well_with_the_task_known(run, method):
    keys = {"method.name": method, "stream.tasks": 5, "stream.clients": 2, "train.epochs": 4, "train.lr": 0.1}
    summary = run(eval__task_aware=True, **keys).summary
    assert summary["afa_task_aware"] > max(85, summary["afa"])


def test_flops_are_those_of_the_layers_and_stored_bytes_those_of_the_model(run):
    def model(inputs):
        return torch.nn.Sequential(
            torch.nn.Flatten(), torch.nn.Linear(64, 20), torch.nn.ReLU(), torch.nn.Linear(20, 10)
        )

    result = run(model=model, method__name="local", eval__flops=True)
    samples = hero_flwr.files.read(result.folder / "stream" / "audit.json")["samples"]["train"]
    forward, backward = 2 * (64 * 20 + 20 * 10), 2 * (64 * 20 + 2 * 20 * 10)  # the inputs need no gradient
    assert result.summary["train_flops"] == 2 * samples * (forward + backward)
    assert result.summary["stored_bytes"] == pytest.approx(4 * (65 * 20 + 21 * 10), abs=250)  # and their names
    assert client_states(result.folder)[0].keys() == {"model"}


def test_fused_layers_are_counted():
    from hero_flwr.training.flops import counting

    x = torch.zeros(3, 5, 8)
    with counting() as recurrent:
        torch.nn.LSTM(8, 4, batch_first=True)(x)
    with counting() as attention:
        torch.nn.functional.scaled_dot_product_attention(x[None], x[None], x[None])
    assert (recurrent.total, attention.total) == (2 * 15 * 16 * (8 + 4), 2 * 2 * 3 * 5 * 5 * 8)


def test_a_function_can_be_passed_and_may_be_undefined(run, own):
    summary = run(eval__metrics=[sk.matthews_corrcoef, own("undefined")]).summary
    assert -1 <= summary["matthews_corrcoef"] <= 1 and summary["undefined"] is None


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ("macro_f", "Did you mean macro_f1"),
        ("fwt", "eval.future=true"),
        ("auroc", "two classes, and this data has 10"),
        (":raises", "my_metrics.py:raises fails .* KeyError"),
        (":rows", "must return one number"),
        (":absent", "defines no absent"),
        (":np", "no function"),
        (":seed", "has a column seed"),
    ],
)
def test_a_bad_metric_is_refused_before_a_folder_is_made(run, own, tmp_path, metric, words):
    with pytest.raises(InputError, match=words):
        run(eval__metrics=[own(metric[1:]) if metric[0] == ":" else metric])
    assert not (tmp_path / "run").exists()


def test_an_edited_metric_is_noticed(run, own, tmp_path):
    run(eval__metrics=[own("errors")])
    (tmp_path / "my_metrics.py").write_text(METRICS.replace("!=", "=="))
    with pytest.raises(InputError, match=r"my_metrics.py has changed"):
        run(eval__metrics=[own("errors")])


@pytest.mark.before_release
@pytest.mark.parametrize("name", cases.METHODS)
def test_every_method_trains_as_before_under_every_score(name, tmp_path):
    plain, scored = (
        hero_flwr.run(cases.settings(name) | {"engine.fast": True} | keys, out=tmp_path / str(len(keys)))
        for keys in ({}, EVERYTHING)
    )
    first, second = (outcome(result.folder, ["scores", "diagnostics"]) | {"clients": 0} for result in (plain, scored))
    assert first == second
    assert scored.summary["train_flops"] > 0 and scored.summary["afa_task_aware"] >= scored.summary["afa"] - 1e-9
