from collections.abc import Sequence

from hero_flwr.carriers import CarrierError, Carriers, Prototypes, Reply
from hero_flwr.methods.fedproto import FedProtoSettings
from hero_flwr.strategies.base import Strategy


class FedProto(Strategy[FedProtoSettings]):
    """A class's prototype is the mean over the clients that sent it in the last round in which any did."""

    def setup(self) -> None:
        self.table = Prototypes.empty(self.width)
        self.renewed: dict[int, int] = {}

    def configure(self, client: int) -> Carriers:
        return {"prototypes": self.table}

    def expected(self, exchange: str) -> Carriers:
        return {"prototypes": self.table}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        counts = None
        if self.settings.weighting == "counts":
            counts = [reply["counts"]["counts"] for reply in replies]
            for reply, held in zip(replies, counts, strict=True):
                if held.shape != reply["prototypes"].classes.shape or (held <= 0).any():
                    raise CarrierError(f"client {reply.client} did not send a positive count for each prototype")
        fresh = Prototypes.mean([reply["prototypes"] for reply in replies], counts)
        self.table = self.table.updated(fresh)
        self.renewed |= dict.fromkeys(fresh.classes.tolist(), self.round_number)
        self.record("oldest_prototype_age", self.round_number - min(self.renewed.values(), default=self.round_number))

    def evaluation_carriers(self, client: int) -> Carriers:
        return {"prototypes": self.table}
