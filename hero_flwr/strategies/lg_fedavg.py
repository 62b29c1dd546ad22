from collections.abc import Sequence

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.strategies.base import S, Strategy


class LGFedAvg(Strategy[S]):
    """h ← Σ n_k·h_k / Σ n_k. Extractors never leave their clients."""

    def setup(self) -> None:
        self.head = Weights.of(self.new_model().head)

    def configure(self, client: int) -> Carriers:
        return {"head": self.head}

    def expected(self, exchange: str) -> Carriers:
        return {"head": self.head}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.head = Weights.mean([reply["head"] for reply in replies], [reply.examples for reply in replies])

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"head": self.head}
