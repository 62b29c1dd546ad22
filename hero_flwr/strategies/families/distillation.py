"""The server half that the methods with a frozen teacher share, such as TARGET, GLFC and AF-FCL.

It averages as in FedAvg, and notes the classes that the participants have trained on. When a stage ends, it freezes the
global model as the teacher that clients distil in the next stage. The client half is in
`clients/families/distillation.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carrier, Carriers, Reply
from hero_flwr.strategies.base import S
from hero_flwr.strategies.fedavg import FedAvg
from hero_flwr.training.losses import Columns


class DistillationFedAvg(FedAvg[S]):
    """`prepare_teacher` gives the `teacher_carriers`: the teacher, its classes, and whatever a method adds.

    A participant is sent them only when its own copy is from an earlier stage.
    """

    def setup(self) -> None:
        super().setup()
        self.trained = np.zeros(self.inputs.classes, bool)
        """The classes of every task that some participant has trained on so far."""
        self.teacher_carriers: dict[str, Carrier] = {}

    def state_growth(self, model: int) -> tuple[int, int]:
        """The server and every client keep the teacher."""
        return (model, model) if self.plan.stages > 1 else (0, 0)

    def configure(self, client: int) -> Carriers:
        return {
            **super().configure(client),
            **{name: part.cached(self.stage) for name, part in self.teacher_carriers.items()},
        }

    def expected(self, exchange: str) -> Carriers:
        classes = {"classes": Arrays.of(mask=self.trained)} if exchange == "train" else {}
        return {**super().expected(exchange), **classes}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {**super().summed(exchange), "classes": "total"} if exchange == "train" else {}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        self.trained = np.logical_or.reduce([self.trained, *(reply["classes"]["mask"] for reply in replies)])

    def end_stage(self) -> None:
        if self.stage + 1 < self.plan.stages and self.trained.any():
            self.teacher_carriers = self.prepare_teacher()

    def prepare_teacher(self) -> dict[str, Carrier]:
        return {"teacher": self.weights, "known": Arrays.of(mask=self.trained)}

    def known_columns(self) -> Columns:
        return Columns(np.flatnonzero(self.trained).tolist(), self.inputs.classes, self.device)
