"""The client half that the methods with a frozen teacher share, such as TARGET, GLFC and AF-FCL.

From the second stage on, the server sends a global model of the last stage as the teacher. This class loads it, and
each method's own loss distils it. The server half is in `strategies/families/distillation.py`.
"""

import copy
from collections.abc import Iterable

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.base import S
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.models import Model
from hero_flwr.training.losses import Columns


class DistillationClient(FedAvgClient[S]):
    """Receives the teacher from a `DistillationFedAvg`, and tells it the classes of the current task."""

    teacher: Model | None = None
    """Frozen and in evaluation mode. None until a stage has ended."""
    known: frozenset[int] = frozenset()
    """G, the classes that the teacher was trained on. Under ρ > 0 the client may not have met them all."""

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if "teacher" in carriers:
            self.teacher = copy.deepcopy(self.model).requires_grad_(False).eval()
            carriers["teacher"].load_into(self.teacher)
            self.known = frozenset(np.flatnonzero(carriers["known"]["mask"]).tolist())

    def send(self) -> Carriers:
        mask = self.inputs.mask(self.task_classes)
        return {**super().send(), "classes": Arrays.of(mask=mask)}

    def columns_of(self, classes: Iterable[int]) -> Columns:
        return Columns(sorted(classes), self.inputs.classes, self.device)
