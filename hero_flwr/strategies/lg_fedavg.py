"""The server of LG-FedAvg (Liang et al., 2020) averages the clients' heads. Extractors never leave their clients.

    h ← Σ n_k·h_k / Σ n_k

Here h_k is the head of client k, and n_k is the number of samples that it trained on. With
`method.weighting=equal`, every n_k is 1.

The client's half is in `clients/lg_fedavg.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.strategies.base import S
from hero_flwr.strategies.families.averaging import Averaging


class LGFedAvg(Averaging[S]):
    def setup(self) -> None:
        self.head = Weights.of(self.new_model().head)

    def configure(self, client: int) -> Carriers:
        return {"head": self.head}

    def expected(self, exchange: str) -> Carriers:
        return {"head": self.head}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"head": self._weighting}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.head = Weights.mean([reply["head"] for reply in replies], self._shares(replies))

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"head": self.head}
