"""The client of FedAS (Yang, Huang and Ye, 2024) aligns the global extractor with its own before it trains.

1. It takes the mean feature P_c of each class c under its previous extractor.
2. It trains the global extractor to bring each sample's features near the P_c of its class.
3. It trains that extractor and its private head with the cross-entropy CE.
4. It uploads the extractor and the Fisher trace F = Σ ‖∇CE‖², summed over its batches.

The server's half is in `strategies/fedas.py`. The mathematics is in `methods/fedas/feature_alignment.py`.
"""

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carriers, Parcel, Weights
from hero_flwr.clients.base import Client
from hero_flwr.methods.fedas import FedASSettings
from hero_flwr.methods.fedas.feature_alignment import alignment_loss
from hero_flwr.training import loop
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.features import mean_features
from hero_flwr.training.optimizers import SGD
from hero_flwr.training.sample_gradients import squared_gradient_norm
from hero_flwr.training.vectors import trainable_parameters


class FedASClient(Client[FedASSettings]):
    def receive(self, carriers: Parcel) -> None:
        data = self.training_data()
        aligns = "model" in self.state and self.settings.alignment_epochs and len(data)
        means = self.class_means(data) if aligns else None
        carriers["extractor"].load_into(self.model.extractor)
        if means is not None and trainable_parameters(self.model.extractor):
            self.align(data, means)

    def class_means(self, data: Shard) -> Tensor:
        """A row for every class, of which those in `data` are filled."""
        classes, rows = mean_features(self.model, data, self.inputs.classes)
        means = torch.zeros(self.inputs.classes, self.model.width, device=self.device)
        means[classes] = rows
        return means

    def align(self, data: Shard, means: Tensor) -> None:
        def loss(batch: Batch) -> Tensor:
            return alignment_loss(self.model.features(batch.x), batch.y, means)

        train = self.config.train.model_copy(update={"batch_size": self.settings.alignment_batch})
        rng, extractor = self.rng("alignment"), self.model.extractor
        batches = (batch for _ in range(self.settings.alignment_epochs) for batch in data.epoch(train, rng))
        with fast_layers([self.model], crop=False):
            optimizer = SGD(trainable_parameters(extractor), self.settings.alignment_lr)
            self.metrics["alignment_loss"] = loop.descend([extractor], batches, loss, optimizer)

    def send(self) -> Carriers:
        self.metrics["fisher_trace"] = trace = self.fisher_trace()
        return {"extractor": Weights.of(self.model.extractor), "fisher": Arrays.of(trace=np.float32(trace))}

    def fisher_trace(self) -> float:
        """F = Σ_batches ‖∇ CE‖² over the extractor and the head, in evaluation mode."""
        model, batches = self.model.eval(), self.batches(self.training_data(), 1)
        with fast_layers([model], crop=False):
            return float(sum(squared_gradient_norm(model, batch, self.columns.cross_entropy) for batch in batches))

    def predictor(self, carriers: Parcel) -> nn.Module:
        if "extractor" in carriers:
            carriers["extractor"].load_into(self.model.extractor)
        return self.model
