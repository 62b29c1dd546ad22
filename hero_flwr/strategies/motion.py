import math
from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.motion import MotionSettings
from hero_flwr.strategies.fedavg import FedAvg

_TINY = 1e-12
_LARGEST_EXPONENT = 500


class Motion(FedAvg[MotionSettings]):
    """Parameters move by η times the merged update. Buffers, such as BatchNorm's statistics, are averaged."""

    def setup(self) -> None:
        super().setup()
        self._names = [name for name, _ in self.new_model().named_parameters()]

    def aggregate(self, replies: Sequence[Reply]) -> None:
        before, total = self._flat(self.weights), sum(reply.examples for reply in replies)
        updates = [reply.examples / total * (self._flat(reply["weights"]) - before) for reply in replies]
        step = merged(updates, self.settings.keep, self.settings.clip)
        self.record("moved_share", np.count_nonzero(step) / len(step))
        super().aggregate(replies)
        arrays = dict(self.weights.arrays)
        ends = np.cumsum([arrays[name].size for name in self._names])
        for name, values in zip(self._names, np.split(before + self.settings.server_lr * step, ends[:-1]), strict=True):
            arrays[name] = values.reshape(arrays[name].shape).astype(arrays[name].dtype)
        self.weights = Weights(arrays)

    def _flat(self, weights: Weights) -> np.ndarray:
        return np.concatenate([weights[name].ravel() for name in self._names], dtype=np.float64)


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
