"""The client of FedProto (Tan et al., 2022) pulls its features toward the global prototypes.

    L = CE + λ/(B·K)·Σ ‖f(x) − P_y‖²

Here CE is the cross-entropy, f(x) holds the K features of a sample x, and P_y is the prototype of its label. The sum
covers a batch of B samples. The client uploads the class means of the features that it saw in training, and predicts
the class of the nearest global prototype.

The server's half is in `strategies/fedproto.py`.
"""

import torch
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carrier, Carriers, Parcel, Prototypes
from hero_flwr.clients.base import Client
from hero_flwr.methods.fedproto import FedProtoSettings
from hero_flwr.training.data import Batch
from hero_flwr.training.fast_layers import may_round_anew
from hero_flwr.training.losses import masked_squared_error
from hero_flwr.training.prototypes import ClassMeans, NearestPrototype


class FedProtoClient(Client[FedProtoSettings]):
    captures_steps = True
    needs_mask = True

    def receive(self, carriers: Parcel) -> None:
        self.targets, self.known = map(self.tensor, carriers["prototypes"].dense(self.inputs.classes))
        self.means = ClassMeans(self.inputs.classes, self.model.width, self.device)
        self.needs_mask = not (may_round_anew(self.model) and self.known.all())

    def loss(self, batch: Batch) -> Tensor:
        features = self.model.features(batch.x)
        if not self.protects_records:
            self.means.add(features, batch.y)
        targets = self.targets.index_select(0, batch.y)
        if self.needs_mask:
            pull = masked_squared_error(features, targets, self.known.index_select(0, batch.y))
            return self.columns.cross_entropy(self.model.head(features), batch.y) + self.settings.lam * pull
        pull = nn.functional.mse_loss(features, targets)  # the same in fewer operators, which round differently
        return self.columns.cross_entropy(self.model.head(features), batch.y).add(pull, alpha=self.settings.lam)

    def send(self) -> Carriers:
        classes, rows = self.mean_by_class() if self.protects_records else self.means.result()
        carriers: dict[str, Carrier] = {"prototypes": Prototypes.of(classes, rows)}
        if self.settings.weighting == "counts":
            carriers["counts"] = Arrays.of(counts=torch.bincount(self.training_data().y)[classes])
        return carriers

    def predictor(self, carriers: Parcel) -> nn.Module:
        table, known = carriers["prototypes"].dense(self.inputs.classes)
        return NearestPrototype(self.model, table, known) if known[self.seen_classes].any() else self.model
