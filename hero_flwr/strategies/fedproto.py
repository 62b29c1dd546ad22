"""The server of FedProto (Tan et al., 2022) keeps one prototype, a mean feature vector, for each class.

A class's prototype is the mean over the clients that sent it, in the last round in which any did. With
`method.weighting=counts`, each client's is weighted by its samples of that class.

The client's half is in `clients/fedproto.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import CarrierError, Carriers, Prototypes, Reply
from hero_flwr.methods.fedproto import FedProtoSettings
from hero_flwr.strategies.base import Strategy


class FedProto(Strategy[FedProtoSettings]):
    def setup(self) -> None:
        self.table = Prototypes.empty(self.width)
        self.renewed: dict[int, int] = {}

    def configure(self, client: int) -> Carriers:
        return {"prototypes": self.table}

    def expected(self, exchange: str) -> Carriers:
        return {"prototypes": self.table}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        if exchange == "train" and self.settings.weighting == "counts":
            counts = reply["counts"]["counts"]
            if counts.shape != reply["prototypes"].classes.shape or (counts <= 0).any():
                raise CarrierError("it does not have a positive count for each prototype")

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"prototypes": "counts/counts" if self.settings.weighting == "counts" else "equal"}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        counts = [reply["counts"]["counts"] for reply in replies] if self.settings.weighting == "counts" else None
        fresh = Prototypes.mean([reply["prototypes"] for reply in replies], counts)
        self.table = self.table.updated(fresh)
        self.renewed |= dict.fromkeys(fresh.classes.tolist(), self.round_number)
        self.record("oldest_prototype_age", self.round_number - min(self.renewed.values(), default=self.round_number))

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"prototypes": self.table}
