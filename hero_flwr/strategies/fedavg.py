from collections.abc import Sequence

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.base import S, Strategy


class FedAvg(Strategy[S]):
    """w ← Σ n_k·w_k / Σ n_k, over parameters and buffers alike."""

    def setup(self) -> None:
        self.weights = Weights.of(self.new_model())

    def configure(self, client: int) -> Carriers:
        return {"weights": self.weights}

    def expected(self, exchange: str) -> Carriers:
        return {"weights": self.weights} if exchange == "train" else {}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.weights = self._weighted_mean(replies, "weights")

    def _weighted_mean(self, replies: Sequence[Reply], name: str) -> Weights:
        equal = isinstance(self.settings, FedAvgSettings) and self.settings.weighting == "equal"
        shares = None if equal else [reply.examples for reply in replies]
        return Weights.mean([reply[name] for reply in replies], shares)

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"weights": self.weights}
