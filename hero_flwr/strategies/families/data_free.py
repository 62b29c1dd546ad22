"""The server halves that the data-free methods share."""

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
    """Draws part of its lesson out of the global model."""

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

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        earlier = [] if self.limits is None else [self.limits]
        ends = np.concatenate([*earlier, *(reply["limits"]["limits"] for reply in replies)])
        self.limits = np.stack([ends.min(0), ends.max(0)])


class PoolFedAvg(DataFreeFedAvg[S], InputRangeFedAvg[S]):
    """Adds a new pool of synthetic images to each lesson.

    A pool's bytes span `limits`, and it states that span: it means the same at sites that normalise differently.
    """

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
