"""The client of FedGen (Zhu et al., 2021) trains its head h on generated features as well as on its own samples.

    L = CE + λ·CE(h(G(ỹ, ε)), ỹ)

The first cross-entropy is on real samples. G is the server's generator, ε is noise, and the label ỹ is drawn from the
server's prior. G is frozen, so the second term reaches only the head. The client uploads its head and its label counts.

The server's half is in `strategies/fedgen.py`. The mathematics is in `methods/fedgen/feature_generator.py`.
"""

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.lg_fedavg import LGFedAvgClient
from hero_flwr.methods.fedgen import FedGenSettings
from hero_flwr.methods.fedgen.feature_generator import FeatureGenerator
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import Columns


class FedGenClient(LGFedAvgClient[FedGenSettings]):
    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        classes, settings = self.inputs.classes, self.settings
        with torch.device("meta"):  # no initial weights are drawn, which would shift the dropout masks
            generator = FeatureGenerator(classes, settings.noise_dim, settings.hidden_dim, self.model.width)
        self.generator = generator.to_empty(device=self.device).requires_grad_(False)
        carriers["generator"].load_into(self.generator)
        self.prior, self.draws = carriers["prior"]["prior"], self.rng("generator")
        covered = {*self.columns.index.tolist(), *np.flatnonzero(self.prior).tolist()}
        self.generated_columns = Columns(sorted(covered), classes, self.device)

    def loss(self, batch: Batch) -> Tensor:
        loss = super().loss(batch)
        return loss + self.settings.lam * self.generated_loss() if self.settings.lam and self.prior.any() else loss

    def generated_loss(self) -> Tensor:
        """It also covers classes that only other clients have seen."""
        drawn = self.generator.draw(self.prior, self.config.train.batch_size, self.draws)
        return self.generated_columns.cross_entropy(self.model.head(self.generator(drawn.x, drawn.y)), drawn.y)

    def send(self) -> Carriers:
        counts = np.bincount(self.shard.y.cpu().numpy(), minlength=self.inputs.classes)
        return {**super().send(), "counts": Arrays.of(counts=counts.astype(np.int32))}
