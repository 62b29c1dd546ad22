"""The server of FedL2P (Lee et al., 2023) averages the model in a stage's first rounds, and the meta-nets in its last.

The model is fixed during those last rounds, the meta rounds, and `method.meta_share` is their share of the stage.

The client's half is in `clients/fedl2p.py`. The mathematics is in `methods/fedl2p/meta_nets.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.methods.fedl2p import FedL2PSettings
from hero_flwr.methods.fedl2p.meta_nets import MetaNets
from hero_flwr.strategies.fedavg import FedAvg


class FedL2P(FedAvg[FedL2PSettings]):
    def setup(self) -> None:
        super().setup()
        self.meta = Weights.of(MetaNets(self.new_model(), self.settings.base_lr))

    @property
    def in_meta_round(self) -> bool:
        rounds = self.config.stream.rounds
        return (self.round_number - 1) % rounds >= rounds - self.settings.meta_rounds(rounds)

    def configure(self, client: int) -> Carriers:
        return self.evaluation_carriers(client) if self.in_meta_round else super().configure(client)

    def expected(self, exchange: str) -> Carriers:
        return {"meta": self.meta} if self.in_meta_round else super().expected(exchange)

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"meta": self._weighting} if self.in_meta_round else super().summed(exchange)

    def aggregate(self, replies: Sequence[Reply]) -> None:
        if self.in_meta_round:
            self.meta = self._weighted_mean(replies, "meta")
        else:
            super().aggregate(replies)

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"weights": self.weights.cached(self.stage) if self.in_meta_round else self.weights, "meta": self.meta}

    def state_growth(self, model: int) -> tuple[int, int]:
        """A client keeps the global model during the rounds of meta-learning."""
        return 0, model
