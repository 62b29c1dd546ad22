"""The client of FedMRL (Yi et al., 2024) trains two heads on nested parts of one fused feature vector r.

    r = Π(concat(g(x), f(x)))
    L = CE(h(r), y) + CE(h_a(r[:d]), y)

Here f and h are the private extractor and head, and g and h_a are the shared ones, which have d features. CE is the
cross-entropy for a sample x with the label y. The linear projector Π stays with the client, and h(r) predicts.

The server's half is in `strategies/fedmrl.py`. The mathematics is in `methods/fedmrl/fusion.py`.
"""

from functools import cached_property

from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.carriers import AuxiliaryModel, Carriers, Parcel
from hero_flwr.clients.base import Client
from hero_flwr.methods.fedmrl import FedMRLSettings
from hero_flwr.methods.fedmrl.fusion import FusedModel, narrowed
from hero_flwr.training.data import Batch
from hero_flwr.training.layers import seeded_linear


class FedMRLClient(Client[FedMRLSettings]):
    captures_steps = True

    @cached_property
    def fused(self) -> FusedModel:
        narrow, width, seed = self.settings.auxiliary_dim, self.model.width, self.config.seed
        auxiliary = narrowed(self.new_auxiliary_model(), narrow, self.inputs.classes, seed).to(self.device)
        projector = seeded_linear(narrow + width, width, seeds.derive(seed, "init", "projector"))
        return FusedModel(self.model, auxiliary, self.keep("projector", projector))

    def receive(self, carriers: Parcel) -> None:
        carriers["auxiliary"].load_into(self.fused.auxiliary)

    def trainable(self) -> list[nn.Module]:
        return [self.fused]

    def loss(self, batch: Batch) -> Tensor:
        features = self.fused.features(batch.x)
        coarse = self.fused.auxiliary.head(features[:, : self.settings.auxiliary_dim])
        fine = self.model.head(features)
        return self.columns.cross_entropy(fine, batch.y) + self.columns.cross_entropy(coarse, batch.y)

    def send(self) -> Carriers:
        return {"auxiliary": AuxiliaryModel.of(self.fused.auxiliary)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        self.receive(carriers)
        return self.fused
