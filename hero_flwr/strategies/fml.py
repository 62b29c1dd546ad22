from collections.abc import Sequence

from hero_flwr.carriers import AuxiliaryModel, Carriers, Reply
from hero_flwr.strategies.base import S, Strategy


class FML(Strategy[S]):
    """The plain mean of the auxiliary models. Evaluation uses private models, so it needs no download."""

    def setup(self) -> None:
        self.auxiliary = AuxiliaryModel.of(self.new_auxiliary_model())

    def configure(self, client: int) -> Carriers:
        return {"auxiliary": self.auxiliary}

    def expected(self, exchange: str) -> Carriers:
        return {"auxiliary": self.auxiliary}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.auxiliary = AuxiliaryModel.mean([reply["auxiliary"] for reply in replies])
