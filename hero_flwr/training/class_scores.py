"""What leaves a site of its predictions: counts by class, and the values of the user's metrics."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hero_flwr.errors import InputError

BINS = 2**14
_UNIT, _LIMIT = 0.01, 1000.0
"""The bins are even in asinh(margin / _UNIT): of one width near 0, and of one relative width up to ±_LIMIT."""


def cells(labels: np.ndarray, columns: np.ndarray) -> list[tuple[int, int, int]]:
    """(label, column, count) for each pair that occurs."""
    pairs, counts = np.unique(np.stack([labels, columns], axis=1), axis=0, return_counts=True)
    return [(label, column, count) for (label, column), count in zip(pairs.tolist(), counts.tolist(), strict=True)]


def margin_bins(scores: np.ndarray) -> np.ndarray:
    """For the scores of two classes, each sample's bin. They are the same at every site, so counts can be added."""
    with np.errstate(invalid="ignore"):
        margins = np.nan_to_num(scores[:, 1].astype(np.float64) - scores[:, 0]).clip(-_LIMIT, _LIMIT)
    place = np.arcsinh(margins / _UNIT) / math.asinh(_LIMIT / _UNIT)
    return np.minimum((place + 1) * (BINS // 2), BINS - 1).astype(np.int64)


def own_metric(function: Callable[..., Any], labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """None where the function says, by NaN or None, that it is not defined."""
    if takes_classes(function):
        second = probabilities.argmax(1) if labels.ndim == 1 else (probabilities > 0.5).astype(np.int64)
    else:
        second = probabilities.copy()
    value = function(labels.copy(), second)
    if value is None:
        return None
    if isinstance(value, str | bytes) or np.ndim(value) != 0:
        raise InputError(f"it returned a {type(value).__name__}, and a metric must return one number")
    if math.isinf(value := float(value)):
        raise InputError("it returned infinity. Return NaN where the metric is not defined")
    return None if math.isnan(value) else value


def takes_classes(function: Callable[..., Any]) -> bool:
    """As in scikit-learn, where `y_pred` are classes and `y_score` are probabilities."""
    second = [*inspect.signature(function).parameters, "", ""][1]
    return "pred" in second and "prob" not in second
