"""The client of Federated Mutual Learning (Shen et al., 2020) trains two models that imitate each other.

    L = α·CE + (1 − α)·KL(p_a ‖ p)        for the private model
    L_a = β·CE_a + (1 − β)·KL(p ‖ p_a)    for the shared auxiliary model

Here p and p_a are the two models' predictions, and CE and CE_a are their cross-entropies with the labels.

The server's half is in `strategies/fml.py`.
"""

from torch import Tensor

from hero_flwr.clients.families.mutual_learning import MutualClient
from hero_flwr.methods.fml import FMLSettings
from hero_flwr.training.data import Batch


class FMLClient(MutualClient[FMLSettings]):
    captures_steps = True

    def loss(self, batch: Batch) -> Tensor:
        private, shared = self.model(batch.x), self.auxiliary(batch.x)
        own = self.half(private, shared, batch.y, self.settings.alpha)
        return own + self.half(shared, private, batch.y, self.settings.beta)

    def half(self, student: Tensor, teacher: Tensor, labels: Tensor, share: float) -> Tensor:
        return share * self.columns.cross_entropy(student, labels) + (1 - share) * self.imitation(student, teacher)
