"""The client of FedKTL (Zhang et al., 2024) classifies by angle, and learns the latents of the server's images.

    L = L_A + μ·MSE(ψ(f(I)), q)

L_A is the cross-entropy with an angular margin against fixed class directions. The server sends each image I with its
latent vector q. Here f is the client's extractor, and ψ is a linear map that starts afresh in every round. The client
uploads each class's mean embedding, scaled to unit length.

The server's half is in `strategies/fedktl.py`. The mathematics is in `methods/fedktl/etf.py`.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.carriers import Carriers, Parcel, Prototypes
from hero_flwr.clients.base import Client
from hero_flwr.methods.fedktl import FedKTLSettings
from hero_flwr.methods.fedktl.etf import FrameClassifier, angular_margin_loss
from hero_flwr.training.data import Batch
from hero_flwr.training.loop import batch_norms, clip_each
from hero_flwr.training.prototypes import ClassMeans


class FedKTLClient(Client[FedKTLSettings]):
    def receive(self, carriers: Parcel) -> None:
        self.classifier = self.predictor(carriers)
        self.projection: nn.Module | None = None
        if "images" in carriers and self.settings.mu and len(self.training_data()):
            self.images = self.like_samples(self.tensor(carriers["images"]["images"]))
            self.latents = self.tensor(carriers["latents"]["latents"])
            self.projection = nn.Linear(self.model.width, self.latents.shape[1], device=self.device)
            carriers["projection"].load_into(self.projection)
            self.pairs = self.pair_batches()

    def like_samples(self, images: Tensor) -> Tensor:
        """Stretch [0, 1] over the range in which samples are stored, and normalise as they are."""
        stored = self.training_data().x
        low, high = (0, 255) if stored.dtype == torch.uint8 else stored.float().aminmax()
        return self.shard.normalize(low + (high - low) * images)

    def pair_batches(self) -> Iterator[Tensor]:
        rng = self.rng("pairs")
        while True:
            yield from self.tensor(rng.permutation(len(self.latents))).split(self.config.train.batch_size)

    def trainable(self) -> list[nn.Module]:
        return [self.model] if self.projection is None else [self.model, self.projection]

    def loss(self, batch: Batch) -> Tensor:
        settings = self.settings
        loss = angular_margin_loss(self.classifier(batch.x), batch.y, self.columns, settings.scale, settings.margin)
        if self.projection is None:
            return loss
        index = next(self.pairs)
        guess = self.projection(self.features(self.images[index]))
        return loss + settings.mu * functional.mse_loss(guess, self.latents[index])

    def features(self, images: Tensor) -> Tensor:
        """A lone image has no variance, so it uses BatchNorm's running statistics."""
        paused = [layer.eval() for layer in batch_norms(self.model) if layer.training] if len(images) == 1 else []
        features = self.model.features(images)
        for layer in paused:
            layer.train()
        return features

    def before_step(self) -> None:
        clip_each(self.trainable(), self.settings.clip)

    @torch.no_grad()
    def send(self) -> Carriers:
        self.classifier.eval()
        means = ClassMeans(self.inputs.classes, self.inputs.classes, self.device)
        for batch in self.training_data().in_order():
            means.add(self.classifier.embed(batch.x), batch.y)
        classes, rows = means.result()
        return {"prototypes": Prototypes.of(classes, functional.normalize(rows))}

    def predictor(self, carriers: Parcel) -> FrameClassifier:
        return FrameClassifier(self.model, self.tensor(carriers["etf"]["directions"]))
