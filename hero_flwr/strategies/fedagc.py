"""The server of our approximation of FedAGC (Zhang et al., 2025) keeps a personal model for each client.

A participant's model becomes the mean, weighted by samples, over the participants whose update has a cosine of at least
`method.agreement` with its own. A client that has never trained gets the mean of all uploads.

The client's half is in `clients/fedagc.py`. The mathematics is in `methods/fedagc/gradient_correction.py`.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

from hero_flwr.carriers import Carriers, Reply, Weights
from hero_flwr.methods.fedagc import FedAGCSettings
from hero_flwr.methods.fedagc.gradient_correction import agreeing
from hero_flwr.strategies.families.memory_limit import require_room
from hero_flwr.strategies.families.updates import UpdateVectorFedAvg


class FedAGC(UpdateVectorFedAvg[FedAGCSettings]):
    def setup(self) -> None:
        super().setup()
        if self.settings.agreement is not None:
            require_room(self.weights, self.plan.clients, "a model", "model.name")
        self.personal: dict[int, Weights] = {}

    def state_growth(self, model: int) -> tuple[int, int]:
        return self.plan.clients * model * (self.settings.agreement is not None), 0

    def sent(self, client: int) -> Weights:
        return self.personal.get(client, self.weights)

    def configure(self, client: int) -> Carriers:
        return {"weights": self.sent(client)}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return super().summed(exchange)

    def needs_each_reply(self) -> str:
        reason = "it groups the clients by the cosines of their updates. Set method.agreement=null"
        return "" if self.settings.agreement is None else reason

    def aggregate(self, replies: Sequence[Reply]) -> None:
        if self.settings.agreement is not None:
            self.personalize(replies, self.settings.agreement)
        super().aggregate(replies)

    def personalize(self, replies: Sequence[Reply], agreement: float) -> None:
        groups = agreeing(self.updates(replies), agreement)
        for reply, group in zip(replies, groups, strict=True):
            self.personal[reply.client] = self._weighted_mean(list(compress(replies, group)), "weights")
        self.record("group_size", float(groups.sum(1).mean()))

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)
