"""The client halves that the data-free methods share: TARGET, CAN, LANDER and MFCL.

A client learns new classes from real samples, and keeps old ones through synthetic images. Below, G is the set of
classes that the teacher was trained on, N is that of the current task, and K is that of the old classes, which are in G
but not in N. L_KD is the cross-entropy from the teacher's softened outputs to the client's. The server halves are in
`strategies/families/data_free.py`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.families.distillation import DistillationClient
from hero_flwr.methods.families.data_free_settings import DataFreeSettings, PoolSettings
from hero_flwr.methods.families.image_pool import cycle, input_limits, pool_of
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.losses import Columns, soft_cross_entropy

D = TypeVar("D", bound=DataFreeSettings)
P = TypeVar("P", bound=PoolSettings)


class DataFreeClient(DistillationClient[D]):
    """Learns the classes N of its task from real samples, and keeps the others through synthetic ones."""

    @cached_property
    def new(self) -> Columns:
        """The columns of the loss on real samples: N, or all that a replay memory may add to it."""
        return self.columns if len(self.memory) else self.columns_of(self.task_classes)

    @cached_property
    def usable(self) -> frozenset[int]:
        """G, or under the strict mask the part of G that this client has met."""
        return self.known.intersection(self.seen_classes) if self.settings.client_mask == "strict" else self.known

    @cached_property
    def old(self) -> Columns:
        """K: the usable classes that are not in N."""
        return self.columns_of(self.usable.difference(self.task_classes))

    @cached_property
    def _known(self) -> Columns:
        return self.columns_of(self.known)

    def pseudo_labels(self, teacher_logits: Tensor) -> Tensor:
        """The teacher's choice among G."""
        return self._known.index[self._known.of(teacher_logits).argmax(1)]


class PoolClient(DataFreeClient[P]):
    """Is sent a pool of synthetic images with its teacher."""

    synthetic: Iterator[Batch] | None = None
    """Batches of the pool, without end. None if there is no old class to keep, or no image for one."""

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if "pool" in carriers and len(self.old.index):
            pool = pool_of(self.tensor(carriers["pool"]["images"]), self.tensor(carriers["pool"]["limits"]))
            pool = self.of_old_classes(pool) if self.settings.client_mask == "strict" else pool
            if len(pool):
                train = self.config.train
                self.synthetic = cycle(pool, max(2, train.batch_size), train.augment, self.rng("pool"))

    def of_old_classes(self, pool: Shard) -> Shard:
        assert self.teacher is not None
        labels = torch.cat([self.pseudo_labels(self.teacher(batch.x)) for batch in pool.in_order()])
        return pool[self.old.mask[labels]]

    def distillation(self, logits: Tensor, teacher_logits: Tensor) -> Tensor:
        """L_KD over K."""
        return soft_cross_entropy(self.old.of(logits), self.old.of(teacher_logits), self.settings.temperature)

    def send(self) -> Carriers:
        return {**super().send(), "limits": Arrays.of(limits=input_limits(self.shard))}
