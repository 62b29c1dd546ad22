"""The server of LANDER (Tran et al., 2024) synthesises images of old classes from the text embeddings of their names.

It computes those embeddings, the anchors, once. In each round it averages the model, and with it the linear projection
from features to anchors. After a stage, it inverts the global model into a pool of images, and sends the pool with
frozen copies of the model and the projection.

The client's half is in `clients/lander.py`. The mathematics is in `methods/lander/anchored_synthesis.py` and
`methods/lander/anchors.py`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carrier, Carriers, ClassRows, Reply, Weights
from hero_flwr.methods.lander import CLIP, CLIP_RADIUS, LanderSettings, is_file
from hero_flwr.methods.lander.anchored_synthesis import AnchoredSynthesis
from hero_flwr.methods.lander.anchors import load_anchors, nearest_gap
from hero_flwr.strategies.families.data_free import PoolFedAvg
from hero_flwr.training.layers import seeded_linear
from hero_flwr.training.runtime import reproducible


class Lander(PoolFedAvg[LanderSettings]):
    def setup(self) -> None:
        super().setup()
        self.anchors = np.zeros((0, 0), np.float32)

    def state_dict(self) -> dict[str, Any]:
        """The anchors are made for the first checkpoint, and a restored strategy never makes them again."""
        self.fix_anchors()
        return super().state_dict()

    def fix_anchors(self) -> None:
        if self.anchors.size:
            return
        s = self.settings
        with reproducible(self.config.seed, self.config.engine):
            self.anchors = load_anchors(self.plan.class_names, s.anchors, is_file(s.anchors), s.revision, s.prompt)
            usual = CLIP_RADIUS if s.anchors == CLIP else nearest_gap(self.anchors)
        self.radius = usual if s.radius is None else s.radius
        self.projection = Weights.of(self.new_projection())

    def new_projection(self) -> torch.nn.Linear:
        return seeded_linear(self.width, self.anchors.shape[1], seeds.derive(self.config.seed, "init", "projection"))

    def begin_stage(self) -> None:
        self.fix_anchors()
        self.record("radius", self.radius)
        self.best: tuple[float, Weights, Weights] | None = None

    def configure(self, client: int) -> Carriers:
        """A client gets the anchors of its current classes, and of earlier ones if it may replay them."""
        current = sorted(self.plan.tasks[self.plan.orders[client][self.stage]].classes)
        classes = self.plan.seen_classes(client, self.stage) if self.config.train.has_replay else current
        return {
            **super().configure(client),
            "projection": self.projection,
            "anchors": ClassRows.of(classes, self.anchors[classes]).cached(self.stage),
            "radius": Arrays.of(radius=self.radius).cached("fixed"),
        }

    def expected(self, exchange: str) -> Carriers:
        loss = {"loss": Arrays.of(total=0.0)} if self.settings.keep == "lowest_loss" else {}
        return {
            **super().expected(exchange),
            **({"projection": self.projection, **loss} if exchange == "train" else {}),
        }

    def aggregate(self, replies: Sequence[Reply]) -> None:
        if self.settings.keep == "lowest_loss":
            total = sum(float(reply["loss"]["total"]) for reply in replies)
            if total < (self.best[0] if self.best else math.inf):
                self.best = (total, self.weights, self.projection)
        super().aggregate(replies)
        self.projection = self._weighted_mean(replies, "projection")

    def end_stage(self) -> None:
        if self.best:
            _, self.weights, self.projection = self.best
        super().end_stage()

    def prepare_teacher(self) -> dict[str, Carrier]:
        carriers = super().prepare_teacher()
        return {**carriers, "teacher_projection": self.projection} if carriers else {}

    def synthesis(self) -> AnchoredSynthesis:
        s, projection = self.settings, self.new_projection()
        self.projection.load_into(projection)
        batch = max(2, self.config.train.batch_size)
        return AnchoredSynthesis(
            *self.synthesis_arguments(
                pool_from=s.warmup, student_from=s.warmup, adversary_from=s.warmup + 3, student_batch=batch
            ),
            anchors=torch.tensor(self.anchors, device=self.device),
            projection=projection.to(self.device).requires_grad_(False),
            radius=self.radius,
            lam=s.lam,
            group=s.noisy_group,
            stats_lr=s.stats_lr,
            rescale=s.pool_scale == "learned",
        )
