"""The client of TARGET (Zhang et al., 2023) learns new classes from real images, and distils the old on synthetic ones.

    L = CE + α·L_KD

This is the paper's equation 11, with the cross-entropy CE restricted to the current task's classes, as in the official
code. L_KD is the cross-entropy from the teacher's softened outputs to the client's, over the old classes. The synthetic
batch takes a forward pass of its own.

The server's half is in `strategies/target.py`.
"""

from torch import Tensor

from hero_flwr.clients.families.data_free import PoolClient
from hero_flwr.methods.target import TargetSettings
from hero_flwr.training.data import Batch


class TargetClient(PoolClient[TargetSettings]):
    def loss(self, batch: Batch) -> Tensor:
        loss = self.new.cross_entropy(self.model(batch.x), batch.y)
        if self.teacher is None or self.synthetic is None or len(self.old.index) < 2:
            return loss
        images = next(self.synthetic).x
        return loss + self.settings.alpha * self.distillation(self.model(images), self.teacher(images))
