"""The client of our approximation of FedAGC (Zhang et al., 2025) pairs each batch with one from its replay memory.

With g_n and g_o the gradients of the new and the old batch, it steps along their mean. If they conflict, which means
that g_n·g_o < 0, it steps along a direction that opposes neither:

    d = (‖g_o‖·g_n + ‖g_n‖·g_o) / (‖g_n‖ + ‖g_o‖)

At a task's end, the memory takes the samples whose features are nearest to the mean of their class.

The server's half is in `strategies/fedagc.py`. The mathematics is in `methods/fedagc/gradient_correction.py`.
"""

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedagc import FedAGCSettings
from hero_flwr.methods.fedagc.gradient_correction import centroid_order, reconciled
from hero_flwr.training.data import Batch
from hero_flwr.training.features import all_features
from hero_flwr.training.vectors import gradient_vector, load_gradients


class FedAGCClient(FedAvgClient[FedAGCSettings]):
    crops_kernels = False

    def train(self) -> None:
        self.stored, self.draws = self.memory.samples(self.shard), self.rng("rehearsal")
        self.old_gradient: Tensor | None = None
        self.descend(self.shard, self.config.train.epochs)

    def loss(self, batch: Batch) -> Tensor:
        """Both batches share a forward pass, so that BatchNorm does not centre old and new classes apart."""
        if not len(self.stored):
            return super().loss(batch)
        index = self.tensor(self.draws.permutation(len(self.stored))[: len(batch.y)])
        old = self.stored.batch(index, self.draws if self.config.train.augment else None)
        logits = self.model(torch.cat([batch.x, old.x]))
        new_loss = self.columns.cross_entropy(logits[: len(batch.y)], batch.y)
        old_loss = self.columns.cross_entropy(logits[len(batch.y) :], old.y)
        if not self.settings.correct:
            return (new_loss + old_loss) / 2
        old_loss.backward(retain_graph=True)
        self.old_gradient = gradient_vector(self.model)
        self.model.zero_grad()
        return new_loss

    def before_step(self) -> None:
        if self.old_gradient is not None:
            load_gradients(self.model, reconciled(gradient_vector(self.model), self.old_gradient))

    def exemplars(self, carriers: Parcel) -> np.ndarray:
        self.receive(carriers)
        return centroid_order(all_features(self.model, self.shard), self.shard.y)
