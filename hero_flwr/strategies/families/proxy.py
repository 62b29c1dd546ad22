"""The proxy server of GLFC and LGA, which picks the teacher on images that it rebuilds from the clients' gradients.

1. Once in a stage, each client uploads the gradient of a fixed network Γ for one image of each of its classes.
2. The server rebuilds images from those gradients, and adds them to its monitor set.
3. It scores each round's aggregate on that set, and the best of the stage is the next stage's teacher.

The rebuilding is in `methods/families/gradient_inversion.py`, and the client half is in `clients/families/proxy.py`.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carrier, CarrierError, Carriers, ClassRows, Reply, Weights
from hero_flwr.methods.families.gradient_inversion import Encoder, reconstruct
from hero_flwr.methods.families.proxy_settings import ProxySettings
from hero_flwr.models import Model
from hero_flwr.strategies.families.distillation import DistillationFedAvg
from hero_flwr.training.data import Shard, crop_and_flip
from hero_flwr.training.losses import Columns

P = TypeVar("P", bound=ProxySettings)
MAX_DISTANCE = 0.5
"""A search that is stuck where Γ is sure of the label has a gradient of zeros, and so a distance of 1."""


class ProxyServer(DistillationFedAvg[P]):
    """The stage's aggregate with the best `score` is the next teacher. Training goes on from the last one."""

    def setup(self) -> None:
        super().setup()
        self._seed = seeds.derive(self.config.seed, "encoder")
        self._encoder = Encoder(self.inputs.shape, self.inputs.classes, self._seed).to(self.device)
        self._model = self.new_model().to(self.device).eval().requires_grad_(False)
        self._clear()

    def _clear(self) -> None:
        self.images = torch.zeros(0, *self._encoder.shape)
        self.labels = torch.zeros(0, dtype=torch.long)
        self.rebuilt = np.zeros(self.inputs.classes, np.int64)
        self.uploaded: set[int] = set()
        self.best: Weights | None = None
        self.best_score, self.best_round = 0.0, 0

    def configure(self, client: int) -> Carriers:
        return {**super().configure(client), "encoder": Arrays.of(seed=self._seed).cached(0)}

    def expected(self, exchange: str) -> Carriers:
        gradients = {"gradients": ClassRows.empty(self._encoder.size)} if exchange == "train" else {}
        return {**super().expected(exchange), **gradients}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        """A client may send one gradient for each class of its task, once in a stage."""
        if exchange != "train" or not len(gradients := self._gradients(reply)):
            return
        if reply.client in self.uploaded:
            raise CarrierError("it has gradients for the second time in one stage")
        held = set(self.plan.tasks[self.plan.orders[reply.client][self.stage]].classes)
        if len(held.intersection(map(self._encoder.label, gradients))) < len(gradients):
            raise CarrierError(
                f"it has {len(gradients)} gradients that are not each of another class of its task, "
                f"which has {len(held)}"
            )

    def needs_each_reply(self) -> str:
        return "it rebuilds images from each client's own gradients"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        gradients = [gradient for reply in replies for gradient in self._gradients(reply)]
        self.uploaded |= {reply.client for reply in replies if len(reply["gradients"].rows)}
        super().aggregate(replies)
        if self.stage + 1 == self.plan.stages:  # nothing follows that a teacher could teach
            return
        size = len(self.labels)
        for gradient in gradients:
            self._rebuild(gradient)
        if self.best is not None and len(self.labels) > size:
            self.best_score = self._score(self.best)
        if len(self.labels) and self.is_candidate():
            score = self._score(self.weights)
            self.record("monitor_accuracy", score)
            self.record("monitor_images", len(self.labels))
            if score >= self.best_score:
                self.best, self.best_score, self.best_round = self.weights, score, self.round_number

    def end_stage(self) -> None:
        super().end_stage()
        self._clear()

    def prepare_teacher(self) -> dict[str, Carrier]:
        self.record("teacher_round", self.best_round or self.round_number)
        return {**super().prepare_teacher(), "teacher": self.best or self.weights}

    def is_candidate(self) -> bool:
        """Whether this round's aggregate may become the teacher."""
        return True

    def score(self, model: Model, monitor: Shard, columns: Columns) -> float:
        """How good a teacher `model` is, from 0 to 100. `columns` are the classes trained so far."""
        raise NotImplementedError

    def _score(self, weights: Weights) -> float:
        weights.load_into(self._model)
        sides = self.inputs.shape[1:]
        enlarge = nn.Identity() if self.images.shape[2:] == sides else nn.Upsample(sides, mode="bilinear")
        monitor = Shard(self.images.to(self.device), self.labels.to(self.device), enlarge)
        return self.score(self._model, monitor, self.known_columns())

    def _gradients(self, reply: Reply) -> Tensor:
        return torch.tensor(reply["gradients"].rows, device=self.device)

    def _rebuild(self, gradient: Tensor) -> None:
        settings, label = self.settings, self._encoder.label(gradient)
        if 0 < settings.per_class <= self.rebuilt[label]:
            return
        images, distance = reconstruct(
            self._encoder, gradient, settings.inversion_steps, settings.inversion_lr, settings.iterates
        )
        if not distance < MAX_DISTANCE:
            self.record("reconstruction_failed", label)
            return
        self.record("reconstruction_distance", distance)
        if self.config.train.augment:
            images = crop_and_flip(images, self.rng(f"monitor {len(self.labels)}"))
        self.images = torch.cat([self.images, images.cpu()])
        self.labels = torch.cat([self.labels, torch.full((len(images),), label)])
        self.rebuilt[label] += 1
