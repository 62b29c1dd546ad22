from torch import Tensor

from hero_flwr.clients.families.data_free import PoolClient
from hero_flwr.methods.target import TargetSettings
from hero_flwr.training.data import Batch


class TargetClient(PoolClient[TargetSettings]):
    """CE(z_N(x), y) + α·L_KD, with the synthetic batch in a pass of its own."""

    def loss(self, batch: Batch) -> Tensor:
        loss = self.new.cross_entropy(self.model(batch.x), batch.y)
        if self.teacher is None or self.synthetic is None or len(self.old.index) < 2:
            return loss
        images = next(self.synthetic).x
        return loss + self.settings.alpha * self.distillation(self.model(images), self.teacher(images))
