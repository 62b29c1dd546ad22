"""The client of Federated Distillation (Jeong et al., 2018) trains its own model toward the global mean logits.

    L = CE(y, z) + λ·CE(softmax(t_y), z)

Here CE is the cross-entropy from a target to the logits z of a sample, y is its label, and t_y is the server's row for
that label. The client uploads the class means of the logits that it saw in training.

The server's half is in `strategies/fd.py`.
"""

from torch import Tensor

from hero_flwr.carriers import Carriers, Logits, Parcel
from hero_flwr.clients.base import Client
from hero_flwr.methods.fd import FDSettings
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import masked_soft_cross_entropy
from hero_flwr.training.prototypes import ClassMeans


class FDClient(Client[FDSettings]):
    captures_steps = True

    def receive(self, carriers: Parcel) -> None:
        self.targets, known = map(self.tensor, carriers["logits"].dense(self.inputs.classes))
        self.known = known & self.columns.mask
        self.means = ClassMeans(self.inputs.classes, self.inputs.classes, self.device)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.model(batch.x)
        if not self.protects_records:
            self.means.add(logits, batch.y)
        distillation = masked_soft_cross_entropy(logits, self.targets[batch.y], self.known[batch.y])
        return self.columns.cross_entropy(logits, batch.y) + self.settings.lam * distillation

    def send(self) -> Carriers:
        classes, rows = self.mean_by_class(logits=True) if self.protects_records else self.means.result()
        return {"logits": Logits.of(classes, rows * self.columns.mask, self.columns.mask.expand_as(rows))}
