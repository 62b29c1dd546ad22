import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from hero_flwr.reports import class_metrics, metrics, transfer
from hero_flwr.training import class_scores

EXAMPLE = {0: [{0: 90}, {0: 60, 1: 80}, {0: 40, 1: 85, 2: 70}], 1: [{2: 100}, {2: 50, 0: 70}, {2: 30, 0: 20, 1: 88}]}


def table(rows):
    return pd.DataFrame(rows, columns=["stage", "round", "client", "task", "score", "samples"])


def example():
    return [
        (stage, 2 * stage + 2, client, task, score, 10)
        for client, stages in EXAMPLE.items()
        for stage, scores in enumerate(stages)
        for task, score in scores.items()
    ]


def test_the_worked_example():
    assert metrics.continual(table(example())) == pytest.approx({"afa": 55.5, "af": 170 / 6, "b10": 46})


def test_evaluations_inside_a_stage_do_not_count_as_forgetting():
    assert metrics.continual(table([*example(), (1, 3, 0, 0, 100, 10)]))["af"] == pytest.approx(170 / 6)


def test_a_missing_score_is_not_zero():
    scores = table([(0, 1, 0, 0, 80, 5), (0, 1, 1, 0, math.nan, 0)])
    assert metrics.continual(scores) == {"afa": 80, "af": 0, "b10": 80}


def test_b10_takes_a_tenth_of_the_clients():
    assert metrics.continual(table([(0, 1, k, 0, k, 1) for k in range(29)]))["b10"] == 0.5


def test_the_last_round_is_the_headline_and_the_best_is_labelled():
    curve = table([(0, number, 0, 0, score, 4) for number, score in enumerate([50, 70, 60], 1)])
    assert metrics.last_and_best(curve) == {
        "accuracy": 60,
        "best_accuracy_on_test": 70,
        "best_round": 2,
        "converged_round": 2,
    }


def test_accuracy_is_weighted_by_samples():
    assert metrics.weighted_accuracy(table([(0, 1, 0, 0, 100, 3), (0, 1, 1, 0, 0, 1)]))[1] == 75


def test_bwt_is_avalanches_in_each_clients_own_order():
    """avalanche-lib 0.6.0 gives {0: -50, 1: 5} for client 0 and {2: -70, 0: -50} for client 1."""
    found = transfer.backward(table(example()))
    assert found["bwt"] == pytest.approx((-50 + 5 - 70 - 50) / 4)
    assert found["aia"] == pytest.approx(((90 + 70 + 65) / 3 + (100 + 60 + 46) / 3) / 2)


def test_fwt_is_avalanches():
    """avalanche-lib 0.6.0 gives {1: 12, 2: -5} and {0: 15, 1: 1}."""
    pairs = {(0, 1): (50, 62), (0, 2): (45, 40), (1, 0): (55, 70), (1, 1): (50, 51)}
    rows = [(*key, *item) for key, both in pairs.items() for item in zip(("untrained", "global"), both, strict=True)]
    assert transfer.forward(pd.DataFrame(rows, columns=["client", "task", "model", "score"])) == 23 / 4


def test_a_slow_client_has_learned_a_task_only_when_it_leaves_it():
    stages = [{0: 50}, {0: 90}, {0: 60, 1: 70}, {0: 40, 1: 80}]
    rows = [(s, s + 1, 0, task, score, 10) for s, scores in enumerate(stages) for task, score in scores.items()]
    assert transfer.backward(table(rows)) == {"bwt": 40 - 90, "aia": (90 + 60) / 2}


def test_one_task_has_no_backward_transfer():
    found = transfer.backward(table([(0, 1, 0, 0, 80, 5)]))
    assert math.isnan(found["bwt"]) and found["aia"] == 80


def counted(labels, columns):
    """As two sites would send them."""
    halves = (class_scores.cells(labels[start::2], columns[start::2]) for start in (0, 1))
    return pd.DataFrame([cell for half in halves for cell in half], columns=["label", "column", "samples"])


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("seed", range(10))
def test_class_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, predicted = rng.integers(0, 5, 30), rng.integers(1, 7, 30)
    assert class_metrics.of_classes(counted(labels, predicted)) == pytest.approx(
        {
            "balanced_accuracy": 100 * sk.balanced_accuracy_score(labels, predicted),
            "macro_f1": 100 * sk.f1_score(labels, predicted, average="macro"),
        }
    )
    assert np.array_equal(class_metrics.confusion(counted(labels, predicted)), sk.confusion_matrix(labels, predicted))


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-3), (0, 1), (2, 0.1), (-8, 1), (0, 200)])
@pytest.mark.parametrize("samples", [40, 5000])
def test_auroc_from_bins_is_within_its_stated_error(shift, scale, samples):
    rng = np.random.default_rng(samples)
    labels = rng.random(samples) < 0.3
    margins = shift + scale * (labels + rng.standard_normal(samples))
    bins = class_scores.margin_bins(np.stack([np.zeros(samples), margins], axis=1))
    found = class_metrics.auroc(counted(labels.astype(int), bins))
    assert abs(found["auroc"] - sk.roc_auc_score(labels, margins)) <= min(0.005, found["auroc_error"] + 1e-12)


def test_auroc_needs_both_classes():
    assert math.isnan(class_metrics.auroc(counted(np.zeros(4, int), np.arange(4)))["auroc"])
