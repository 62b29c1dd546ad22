"""The server of FedDBE (Zhang et al., 2023) fixes a consensus feature mean in one warm-up, and then runs FedAvg.

    z_g = Σ n_k·r_k / Σ n_k

Here r_k is the mean feature vector that client k reports after the warm-up, and n_k is its number of samples.

The client's half is in `clients/feddbe.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers
from hero_flwr.methods.feddbe import FedDBESettings
from hero_flwr.strategies.fedavg import FedAvg


class FedDBE(FedAvg[FedDBESettings]):
    def setup(self) -> None:
        super().setup()
        self.consensus_mean: np.ndarray | None = None

    def round(self, clients: Sequence[int]) -> None:
        if self.consensus_mean is None:
            self._warm_up(clients)
        if self.consensus_mean is not None:  # or else no participant has had a sample yet
            super().round(clients)

    def _warm_up(self, clients: Sequence[int]) -> None:
        replies = self.exchange("warm_up", {client: {"weights": self.weights} for client in clients})
        if trained := [reply for reply in replies if reply.examples]:
            means, counts = [reply["feature_mean"]["mean"] for reply in trained], [reply.examples for reply in trained]
            self.consensus_mean = np.average(means, axis=0, weights=counts).astype(np.float32)

    def configure(self, client: int) -> Carriers:
        return {"weights": self.weights, "feature_mean": Arrays.of(mean=self.consensus_mean).cached("agreed")}

    def expected(self, exchange: str) -> Carriers:
        if exchange == "warm_up":
            return {"feature_mean": Arrays.of(mean=np.zeros(self.width, np.float32))}
        return super().expected(exchange)

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"feature_mean": "examples"} if exchange == "warm_up" else super().summed(exchange)
