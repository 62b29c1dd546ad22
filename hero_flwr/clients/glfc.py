"""The client of GLFC (Dong et al., 2022) combines gradient compensation with relation distillation.

    L = (1 − a)·L_GC + a·L_RD

Both are binary cross-entropies of the logits z. L_GC has the label y as its target, and weights a sample by 1 − σ(z_y),
where σ is the sigmoid. The weights are scaled so that old and new samples each weigh 1 on average. L_RD is not
weighted, and has the teacher's outputs as its target on old classes. Until there is a teacher, the loss is L_GC. The
rest of the client is in `clients/families/proxy.py`.

The server's half is in `strategies/glfc.py`. The mathematics is in `methods/families/weighted_losses.py`.
"""

from torch import Tensor

from hero_flwr.clients.families.proxy import ProxyClient
from hero_flwr.methods.families.weighted_losses import binary_cross_entropy, relative_to_group
from hero_flwr.methods.glfc import GLFCSettings
from hero_flwr.training.data import Batch


class GLFCClient(ProxyClient[GLFCSettings]):
    def weights(self, gaps: Tensor, batch: Batch) -> Tensor:
        return relative_to_group(gaps, self.is_exemplar(batch))

    def loss_with_teacher(self, own: Tensor, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        return (1 - self.settings.mix) * own + self.settings.mix * binary_cross_entropy(logits, targets)
