"""The server of MOTION (Wan et al., 2025) moves the parameters by η times a merge of the clients' updates.

Each update is first weighted by its client's share of the samples, and η is `method.server_lr`. Buffers, such as
BatchNorm's statistics, are averaged as in FedAvg.

The client's half is in `clients/motion.py`. The mathematics is in `methods/motion/update_merging.py`.
"""

from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.motion import MotionSettings
from hero_flwr.methods.motion.update_merging import merged
from hero_flwr.models.state import sent_parameters
from hero_flwr.strategies.fedavg import FedAvg


class Motion(FedAvg[MotionSettings]):
    def setup(self) -> None:
        super().setup()
        self._names = list(sent_parameters(self.new_model()))

    def needs_each_reply(self) -> str:
        return "it merges the clients' own updates coordinate by coordinate"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        before, total = self._flat(self.weights), sum(self._shares(replies))
        updates = [self._share(reply) / total * (self._flat(reply["weights"]) - before) for reply in replies]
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
