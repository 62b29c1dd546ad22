"""The server halves that methods with synthetic images share: TARGET, CAN, LANDER, MFCL and FedCIL.

A data-free server has no samples, so between stages it makes images by inverting the frozen global model. MFCL sends
the generator itself, and TARGET and LANDER send a pool of its images. The synthesis is in
`methods/families/synthesis.py`, and the client halves are in `clients/families/data_free.py`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hero_flwr.carriers import Arrays, Carrier, Carriers, Reply
from hero_flwr.methods.families.synthesis import Recipe, Synthesis
from hero_flwr.models import Model
from hero_flwr.strategies.base import S
from hero_flwr.strategies.families.distillation import DistillationFedAvg


class DataFreeFedAvg(DistillationFedAvg[S]):
    """Inverts the global model to make some of the carriers that go with the teacher."""

    def frozen_teacher(self) -> Model:
        teacher = self.new_model()
        self.weights.load_into(teacher)
        return teacher.to(self.device).requires_grad_(False).eval()


class InputRangeFedAvg(DistillationFedAvg[S]):
    """The server has no data, so clients report the range of their models' inputs. `limits` spans them all."""

    def setup(self) -> None:
        super().setup()
        self.limits: np.ndarray | None = None

    def expected(self, exchange: str) -> Carriers:
        form = Arrays.of(limits=np.zeros((2, self.inputs.shape[0]), np.float32))
        return {**super().expected(exchange), **({"limits": form} if exchange == "train" else {})}

    def needs_each_reply(self) -> str:
        return "it takes the least and the greatest of the clients' input values, which no sum gives"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        earlier = [] if self.limits is None else [self.limits]
        ends = np.concatenate([*earlier, *(reply["limits"]["limits"] for reply in replies)])
        self.limits = np.stack([ends.min(0), ends.max(0)])


class PoolFedAvg(DataFreeFedAvg[S], InputRangeFedAvg[S]):
    """Sends a new pool of synthetic images with each teacher.

    A pool's bytes span `limits`, and it states that span: it means the same at sites that normalise differently.
    """

    @property
    def pool_bytes(self) -> int:
        recipe = self.settings.model_dump()
        images = min(recipe["pool_size"], recipe["synthesis_rounds"] * recipe["synthesis_batch"])
        return int(images * np.prod(self.inputs.shape))

    @property
    def has_old_classes(self) -> bool:
        """False while every task has all known classes, as in Domain-IL: no client would have an old one."""
        return any(self.trained.sum() > self.trained[list(task.classes)].sum() for task in self.plan.tasks)

    def prepare_teacher(self) -> dict[str, Carrier]:
        if not self.has_old_classes:
            return {}
        synthesis = self.synthesis()
        pool = Arrays.of(images=synthesis.run(), limits=synthesis.limits)
        self.record("generator_loss", synthesis.losses[-1])
        return {**super().prepare_teacher(), "pool": pool}

    def synthesis(self) -> Synthesis:
        """The method's synthesis, not yet run. `synthesis_arguments` gives its first arguments."""
        raise NotImplementedError

    def synthesis_arguments(self, **schedule: int) -> tuple[Any, ...]:
        """`schedule` holds the fields of `Recipe` that are not among the method's settings."""
        values, augment = self.settings.model_dump(), self.config.train.augment
        recipe = Recipe.of(values, shape=self.inputs.shape, augment=augment, **schedule)
        limits = torch.tensor(self.limits, device=self.device)
        return self.frozen_teacher(), self.known_columns(), limits, recipe, self.rng("synthesis")

    def state_growth(self, model: int) -> tuple[int, int]:
        server, client = super().state_growth(model)
        pool = self.pool_bytes * (self.plan.stages > 1)
        return server + pool, client + pool
