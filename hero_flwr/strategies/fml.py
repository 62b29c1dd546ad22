"""The server of Federated Mutual Learning (Shen et al., 2020) takes the plain mean of the auxiliary models.

Clients predict with their private models, so nothing is sent for evaluation.

The client's half is in `clients/fml.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import AuxiliaryModel, Carriers, Reply
from hero_flwr.strategies.base import S
from hero_flwr.strategies.families.averaging import PlainMean


class FML(PlainMean[S]):
    def setup(self) -> None:
        self.auxiliary = AuxiliaryModel.of(self.new_auxiliary_model())

    def configure(self, client: int) -> Carriers:
        return {"auxiliary": self.auxiliary}

    def expected(self, exchange: str) -> Carriers:
        return {"auxiliary": self.auxiliary}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"auxiliary": self._weighting}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.auxiliary = AuxiliaryModel.mean([reply["auxiliary"] for reply in replies], self._shares(replies))
