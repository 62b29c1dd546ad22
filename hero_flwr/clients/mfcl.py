"""The client of MFCL (Babakniya et al., 2023) trains on real and fresh synthetic samples in one pass.

    L = L_CE + w_FT·L_FT + w_KD·L_KD

L_CE is the cross-entropy of the real samples over the current task's classes. L_FT is the cross-entropy of all samples
over old and new classes, and moves only the head. The teacher labels the synthetic samples. L_KD is the mean of
(W_old·(f − f_old))² over the old classes, where f holds the features, and f_old and W_old are the teacher's features
and head. It moves only the extractor.

The server's half is in `strategies/mfcl.py`. The mathematics is in `methods/mfcl/model_inversion.py`.
"""

from functools import cached_property

import torch
from torch import Tensor

from hero_flwr.carriers import Parcel
from hero_flwr.clients.families.data_free import DataFreeClient
from hero_flwr.methods.mfcl import MFCLSettings
from hero_flwr.methods.mfcl.model_inversion import input_generator
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import Columns


class MFCLClient(DataFreeClient[MFCLSettings]):
    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if "generator" in carriers:
            generator = input_generator(self.settings.noise_dim, self.inputs.shape, self.settings.generator_width)
            carriers["generator"].load_into(generator)
            self.generator = generator.to(self.device).requires_grad_(False).eval()

    @property
    def lr(self) -> float:
        rounds = self.config.stream.rounds
        return super().lr * self.settings.lr_decay ** (max(0, self.round_number - 1) % rounds / rounds)

    def loss(self, batch: Batch) -> Tensor:
        if self.teacher is None:
            return self.new.cross_entropy(self.model(batch.x), batch.y)
        new, tuning, drift = self.terms(batch)
        return new + self.settings.w_ft * tuning + self.settings.w_kd * drift

    def terms(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """L_CE; L_FT, which moves only the head; and L_KD, which moves only the extractor."""
        assert self.teacher is not None
        images, labels, logits = self.draw()
        features = self.model.features(torch.cat([batch.x, images]))
        new = self.new.cross_entropy(self.model.head(features[: len(batch.y)]), batch.y)
        tuning = self._tuned.cross_entropy(self.model.head(features.detach()), torch.cat([batch.y, labels]))
        # For a linear head this is W_old[K]·(f − f_old), since the bias cancels.
        moved = self.old.of(self.teacher.head(features) - torch.cat([self.teacher(batch.x), logits]))
        return new, tuning, moved.square().sum() / max(1, moved.numel())

    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        """Fresh synthetic images of usable classes, with the teacher's labels and logits."""
        assert self.teacher is not None
        images = self.generator.sample(self.settings.synthetic_batch)
        logits = self.teacher(images)
        labels = self.pseudo_labels(logits)
        kept = self._usable.mask[labels]
        return images[kept], labels[kept], logits[kept]

    @cached_property
    def _usable(self) -> Columns:
        return self.columns_of(self.usable)

    @cached_property
    def _tuned(self) -> Columns:
        return self.columns_of(self.usable.union(self.new.index.tolist()))
