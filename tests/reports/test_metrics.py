import math

import pandas as pd
import pytest

from hero_flwr.reports import metrics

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
