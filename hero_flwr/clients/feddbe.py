"""The client of FedDBE (Zhang et al., 2023) adds a private offset b to the features z before the head reads them.

    L = CE(head(z + b), y) + κ·‖r − z_g‖² / (2d)

Here CE is the cross-entropy with the label y, r is the running mean of z, z_g is the server's consensus mean, and d is
the number of features. The client predicts with the global model and its own b.

The server's half is in `strategies/feddbe.py`. The mathematics is in `methods/feddbe/feature_bias.py`.
"""

from functools import cached_property

import torch
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.feddbe import FedDBESettings
from hero_flwr.methods.feddbe.feature_bias import Offset, mean_penalty, running_mean
from hero_flwr.models import Model
from hero_flwr.training.data import Batch


class FedDBEClient(FedAvgClient[FedDBESettings]):
    @cached_property
    def offset(self) -> Offset:
        return self.keep("offset", Offset(self.model.width))

    @cached_property
    def mean(self) -> Tensor:
        """r, which starts at 0 in every message."""
        return torch.zeros(self.model.width, device=self.device)

    def on_warm_up(self, carriers: Parcel) -> Carriers:
        """Train as in FedAvg, and return only the running mean."""
        super().receive(carriers)
        self.descend(self.training_data(), self.config.train.epochs, self._cross_entropy)
        return {"feature_mean": Arrays.of(mean=self.mean)}

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.consensus_mean = self.tensor(carriers["feature_mean"]["mean"])

    def trainable(self) -> list[nn.Module]:
        return [self.model, self.offset]

    def loss(self, batch: Batch) -> Tensor:
        return self._cross_entropy(batch, shifted=True) + self.settings.kappa * mean_penalty(
            self.mean, self.consensus_mean
        )

    def predictor(self, carriers: Parcel) -> nn.Module:
        super().receive(carriers)
        model = self.model
        return Model(model.extractor, nn.Sequential(self.offset, model.head), model.native, model.width).to(self.device)

    def _cross_entropy(self, batch: Batch, shifted: bool = False) -> Tensor:
        """Also moves r."""
        features = self.model.features(batch.x)
        self.mean = running_mean(self.mean, features, self.settings.momentum)
        return self.columns.cross_entropy(self.model.head(self.offset(features) if shifted else features), batch.y)
