from torch import Tensor

from hero_flwr.clients.families.proxy import ProxyClient
from hero_flwr.methods.families.weighted_losses import binary_cross_entropy, relative_to_group
from hero_flwr.methods.glfc import GLFCSettings
from hero_flwr.training.data import Batch


class GLFCClient(ProxyClient[GLFCSettings]):
    """(1 − a)·L_GC + a·L_RD. Only L_GC is weighted, so that old and new samples each weigh 1 on average."""

    def weights(self, gaps: Tensor, batch: Batch) -> Tensor:
        return relative_to_group(gaps, self.is_exemplar(batch))

    def loss_with_teacher(self, own: Tensor, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        return (1 - self.settings.mix) * own + self.settings.mix * binary_cross_entropy(logits, targets)
