"""The server of FedGH (Yi et al., 2023) trains the global head h by SGD, and keeps it from round to round.

It minimises the cross-entropy CE(h(p), c) over the uploaded pairs of a class c and its mean feature vector p.

The client's half is in `clients/fedgh.py`.
"""

from collections.abc import Sequence

from hero_flwr.carriers import CarrierError, Carriers, Reply, Weights
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings
from hero_flwr.strategies.families.server_training import PrototypeTraining


class FedGH(PrototypeTraining[PrototypeTrainingSettings]):
    def setup(self) -> None:
        super().setup()
        self.head = self.new_model().head.to(self.device)

    def configure(self, client: int) -> Carriers:
        return {"head": Weights.of(self.head)}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        if exchange == "train" and not set(reply["prototypes"].classes.tolist()) <= self.seen_classes():
            raise CarrierError("it has a prototype of a class that no client has seen")

    def needs_each_reply(self) -> str:
        return "it trains the head on each client's own prototypes"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        columns = self.seen_columns()
        self.fit(self.head, self.collect(replies), lambda batch: columns.cross_entropy(self.head(batch.x), batch.y))

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)
