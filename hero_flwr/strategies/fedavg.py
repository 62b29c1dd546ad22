"""The server of FedAvg (McMahan et al., 2017) replaces the global model by the mean of the clients' models.

    w ← Σ n_k·w_k / Σ n_k

Here w_k is the model of client k, with its parameters and buffers alike, and n_k is the number of samples that it
trained on. With `method.weighting=equal`, every n_k is 1.

The client's half is in `clients/fedavg.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.strategies.base import S
from hero_flwr.strategies.families.averaging import Averaging


class FedAvg(Averaging[S]):
    def setup(self) -> None:
        self.weights = Weights.of(self.new_model())

    def configure(self, client: int) -> Carriers:
        return {"weights": self.weights}

    def expected(self, exchange: str) -> Carriers:
        return {"weights": self.weights} if exchange == "train" else {}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"weights": self._weighting} if exchange == "train" else {}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.weights = self._weighted_mean(replies, "weights")

    def _weighted_mean(self, replies: Sequence[Reply], name: str) -> Weights:
        return Weights.mean([reply[name] for reply in replies], self._shares(replies))

    def global_model(self) -> Weights | None:
        return self.weights

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"weights": self.weights}
