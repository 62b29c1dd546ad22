from torch import Tensor

from hero_flwr.clients.families.mutual_learning import MutualClient
from hero_flwr.methods.fml import FMLSettings
from hero_flwr.training.data import Batch


class FMLClient(MutualClient[FMLSettings]):
    """L = α·CE + (1−α)·KL(p_a ‖ p) for the private model, and the same with β for the auxiliary one."""

    def loss(self, batch: Batch) -> Tensor:
        private, shared = self.model(batch.x), self.auxiliary(batch.x)
        own = self.half(private, shared, batch.y, self.settings.alpha)
        return own + self.half(shared, private, batch.y, self.settings.beta)

    def half(self, student: Tensor, teacher: Tensor, labels: Tensor, share: float) -> Tensor:
        return share * self.columns.cross_entropy(student, labels) + (1 - share) * self.imitation(student, teacher)
