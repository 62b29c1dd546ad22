"""The server of our approximation of CAN (Rong et al., 2025) keeps a labelled pool of synthetic images.

After a stage, each class's expert is the participant with the highest r/(n + 2), where it predicts r of its n training
samples of that class correctly. The server runs TARGET's synthesis with a further loss from the experts. It then
measures each client's forgetting of a class as the error of that client's model on the class's images, and sends each
client a buffer of its own that is divided among the old classes in proportion to the forgetting.

The client's half is in `clients/can.py`. The mathematics is in `methods/can/expert_synthesis.py`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carrier, Carriers, Reply, Weights
from hero_flwr.methods.can import CANSettings
from hero_flwr.methods.can.expert_synthesis import NavigatedSynthesis, allocation, class_hits, expertise
from hero_flwr.methods.families.image_pool import PixelsToInputs, pool_of, quantised
from hero_flwr.models import Model
from hero_flwr.strategies.families.memory_limit import require_room
from hero_flwr.strategies.target import Target
from hero_flwr.training.data import Shard
from hero_flwr.training.features import all_features
from hero_flwr.training.losses import Columns


class CAN(Target[CANSettings]):
    def setup(self) -> None:
        super().setup()
        require_room(self.weights, self.plan.clients, "a model", "model.name")
        self.uploads: dict[int, tuple[Weights, np.ndarray]] = {}
        """Each client's last model of this stage, and its expertise in every class."""
        self.pool: Arrays | None = None
        self.forgetting: dict[int, np.ndarray] = {}
        """For the last stage's participants, the share of each class's pool that their model gets wrong."""

    def state_growth(self, model: int) -> tuple[int, int]:
        """The server holds every client's model and the pool, and a client its buffer, each image with its logits."""
        image = int(np.prod(self.inputs.shape)) + 4 * self.inputs.classes
        buffer, stages = self.settings.buffer_size * image, self.plan.stages
        pool = min(self.inputs.classes * buffer, (stages - 1) * self.pool_bytes)
        return (self.plan.clients * model + pool, buffer) if stages > 1 else (0, 0)

    def configure(self, client: int) -> Carriers:
        buffer = self.buffer(client)
        return {**super().configure(client), **({"buffer": buffer.cached(self.stage)} if buffer else {})}

    def buffer(self, client: int) -> Arrays | None:
        """The newest images of the client's old classes. They repeat if a class has fewer than its share."""
        if self.pool is None:
            return None
        labels, task = self.pool["labels"], self.plan.tasks[self.plan.orders[client][self.stage]]
        old = np.setdiff1d(labels, task.classes)
        if self.settings.client_mask == "strict":
            old = np.intersect1d(old, self.plan.seen_classes(client, self.stage))
        if not len(old):
            return None
        forgetting = self.forgetting.get(client, np.zeros(self.inputs.classes))
        counts = allocation(forgetting[old], self.settings.buffer_size)
        rows = np.concatenate(
            [np.resize(np.flatnonzero(labels == c)[::-1], n) for c, n in zip(old, counts, strict=True)]
        )
        images, logits = self.pool["images"][rows], self.pool["logits"][rows][:, old]
        return Arrays.of(images=images, logits=logits, classes=old, limits=self.pool["limits"])

    def expected(self, exchange: str) -> Carriers:
        form = Arrays.of(hits=np.zeros((2, self.inputs.classes), np.int64))
        return {**super().expected(exchange), **({"hits": form} if exchange == "train" else {})}

    def needs_each_reply(self) -> str:
        return "it keeps each client's own model as an expert"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        if self.stage + 1 < self.plan.stages:
            self.uploads |= {r.client: (r["weights"], expertise(r["hits"]["hits"])) for r in replies}

    def experts(self) -> dict[int, list[int]]:
        """The classes of this stage, by the client that is best at them. The lower number wins a tie."""
        clients = sorted(self.uploads)
        scores = np.reshape([self.uploads[client][1] for client in clients], (-1, self.inputs.classes))
        chosen: dict[int, list[int]] = {}
        for label in np.flatnonzero((scores >= 0).any(0) & self.trained).tolist():
            chosen.setdefault(clients[scores[:, label].argmax()], []).append(label)
        return chosen

    def synthesis(self) -> NavigatedSynthesis:
        experts = [(self._uploaded(client), self._columns(classes)) for client, classes in self.experts().items()]
        return self._scheduled(NavigatedSynthesis, experts=experts, w_expert=self.settings.w_expert)

    def prepare_teacher(self) -> dict[str, Carrier]:
        """Nothing is the same for all clients, so this returns no carrier and renews the pool."""
        if self.experts() and self.has_old_classes:
            synthesis = self.synthesis()
            synthesis.run()
            self.record("generator_loss", synthesis.losses[-1])
            self.renew(synthesis.images, synthesis.labels, synthesis.limits)
        self.uploads = {}
        return {}

    def renew(self, images: Tensor, labels: Tensor, limits: Tensor) -> None:
        """Replace the images of the classes in `labels`, then score the whole pool with this stage's models."""
        if self.pool is not None:
            earlier = {name: torch.tensor(array, device=self.device) for name, array in self.pool.arrays.items()}
            kept, (low, high) = ~torch.isin(earlier["labels"], labels), limits[:, :, None, None]
            inputs = PixelsToInputs(earlier["limits"], 255)(earlier["images"][kept])  # the range may have grown since
            images = torch.cat([quantised((inputs - low) / (high - low).clamp(min=1e-12)), images])
            labels = torch.cat([earlier["labels"][kept], labels])
        newest = torch.cat([(labels == c).nonzero()[-self.settings.buffer_size :, 0] for c in labels.unique()])
        images, labels = images[newest], labels[newest]
        pool = pool_of(images, limits)
        self.pool = Arrays.of(images=images, labels=labels, logits=_logits(self.frozen_teacher(), pool), limits=limits)
        self.forgetting = {}
        for client in sorted(self.uploads):
            correct, samples = class_hits(_logits(self._uploaded(client), pool), labels, self.known_columns())
            self.forgetting[client] = (samples - correct) / samples.clip(1)

    def _uploaded(self, client: int) -> Model:
        model = self.frozen_teacher()
        self.uploads[client][0].load_into(model)
        return model

    def _columns(self, classes: list[int]) -> Columns:
        return Columns(classes, self.inputs.classes, self.device)


def _logits(model: Model, pool: Shard) -> Tensor:
    return model.head(all_features(model, pool))
