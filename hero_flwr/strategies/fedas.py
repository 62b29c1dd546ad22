"""The server of FedAS (Yang, Huang and Ye, 2024) averages the extractors by the clients' Fisher traces.

    θ ← Σ F_k·θ_k / Σ F_k

Here θ_k is the extractor of client k, and F_k is the trace of its Fisher information. If every F_k is 0, the numbers of
samples take their place. Heads never travel.

The client's half is in `clients/fedas.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Reply, Weights
from hero_flwr.methods.fedas import FedASSettings
from hero_flwr.strategies.base import Strategy


class FedAS(Strategy[FedASSettings]):
    def setup(self) -> None:
        self.extractor = Weights.of(self.new_model().extractor)
        self.trained = np.zeros(self.plan.clients, bool)

    def configure(self, client: int) -> Carriers:
        return {"extractor": self.extractor}

    def expected(self, exchange: str) -> Carriers:
        return {"extractor": self.extractor, "fisher": Arrays.of(trace=np.float32(0))}

    def summed(self, exchange: str) -> Mapping[str, str]:
        if self.settings.weighting == "fisher":
            return {"extractor": "fisher/trace"}
        return {"extractor": "equal" if self.settings.weighting == "equal" else "examples", "fisher": "withheld"}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        weighting = self.settings.weighting
        shares = [max(0.0, float(reply["fisher"]["trace"])) for reply in replies] if weighting == "fisher" else []
        if not sum(shares):
            shares = [1 if weighting == "equal" else reply.examples for reply in replies]
        self.extractor = Weights.mean([reply["extractor"] for reply in replies], shares)
        self.trained[[reply.client for reply in replies]] = True
        if weighting != "fisher" or not self.config.privacy.secure_sum:  # in which every reply has the mean trace
            self.record("largest_share", max(shares) / sum(shares))

    def evaluation_carriers(self, client: int) -> Carriers:
        """Only a client without an extractor of its own needs the global one."""
        return {} if self.trained[client] else self.configure(client)
