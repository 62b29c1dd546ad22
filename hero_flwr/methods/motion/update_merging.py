"""MOTION's aggregation on the server, G-EPAE, which merges the clients' updates coordinate by coordinate.

Below, u is one client's update and Σu is the sum of all updates. To scale a vector is to map its range onto [0, 1].
"""

import math
from collections.abc import Sequence

import numpy as np

_TINY = 1e-12

_LARGEST_EXPONENT = 500


def merged(updates: Sequence[np.ndarray], keep: float, clip: float) -> np.ndarray:
    """G-EPAE: for each coordinate, a mean over the clients for which it is large and agrees with the others.

    With a = |u| clamped to its quantiles and n clients, a coordinate scores exp(n·scaled(a)²)·tanh(u·Σu). A
    client's weights are its scores above their (1 − `keep`) quantile, scaled to [0, 1].
    """
    count, overall = len(updates), sum(updates[1:], updates[0])
    cut = min(math.floor(round(len(overall) * (1 - keep), 6)), len(overall) - 1)
    step, mass = np.zeros((2, len(overall)))
    for update in updates:
        sizes = np.abs(update).clip(*np.quantile(np.abs(update), [clip, 1 - clip]))
        # The shift keeps hundreds of clients from overflowing, and scaling undoes it.
        scores = np.exp(count * _scaled(sizes) ** 2 - max(0, count - _LARGEST_EXPONENT)) * np.tanh(update * overall)
        weights = _scaled(np.maximum(scores, np.partition(scores, cut)[cut]))
        step += weights * np.sign(update) * sizes
        mass += weights
    return step / np.maximum(mass, _TINY)


def _scaled(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / max(np.ptp(values), _TINY)
