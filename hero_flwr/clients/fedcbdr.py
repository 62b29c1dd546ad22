"""The client of FedCBDR (Qi et al., 2025) treats old and new classes apart, and keeps what the server draws.

From its second task on, it minimises the paper's equation 7:

    L = ω_old·(mean CE of the old classes' samples) + ω_new·(mean CE of the other samples)

CE is the cross-entropy after the logits of old classes are divided by τ_old and the others by τ_new. With
`method.loss=code`, all logits of a sample are divided once more, by the τ of its label, and L is the mean of ω·CE.

For the server's draw, the client uploads its features X as P·X·Q, where P is a private and Q a shared random orthogonal
matrix. It gets back its rows U of the left singular vectors, and a sample's score is the squared norm of its row of
Pᵀ·U.

The server's half is in `strategies/fedcbdr.py`. The mathematics is in `methods/fedcbdr/orthogonal_masks.py`.
"""

import hashlib
import os

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carriers, Parcel, Samples
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedcbdr import SECRET, FedCBDRSettings
from hero_flwr.methods.fedcbdr.orthogonal_masks import RowMixer, random_orthogonal
from hero_flwr.training.data import Batch
from hero_flwr.training.features import all_features


class FedCBDRClient(FedAvgClient[FedCBDRSettings]):
    own_memory_policy = True
    keeps_replay_budget = False
    captures_steps = True

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.old = sorted(set(self.seen_classes) - set(self.task_classes))
        self.is_old = self.tensor(self.inputs.mask(self.old))

    def loss(self, batch: Batch) -> Tensor:
        if not self.old:
            return super().loss(batch)
        settings, old = self.settings, self.is_old[batch.y]
        scaled = self.model(batch.x) / torch.where(self.is_old, settings.tau_old, settings.tau_new)
        if settings.loss == "code":
            scaled = scaled / torch.where(old, settings.tau_old, settings.tau_new)[:, None]
        each = functional.cross_entropy(self.columns.of(scaled), self.columns.positions(batch.y), reduction="none")
        if settings.loss == "code":
            return (each * torch.where(old, settings.weight_old, settings.weight_new)).mean()
        means = [(each * group).sum() / group.sum().clamp(min=1) for group in (old, ~old)]
        return settings.weight_old * means[0] + settings.weight_new * means[1]

    def on_features(self, carriers: Parcel) -> Carriers:
        """X′ = P·X·Q. The mark lets the server see that all sites have one Q, and no more."""
        self.receive(carriers)
        secret = os.environ.get(SECRET, "")
        shared = random_orthogonal(self.model.width, seeds.generator(self.config.seed, "fedcbdr", secret, self.stage))
        masked = self._mixer().mix(all_features(self.model, self.shard).cpu().double() @ shared)
        mark = np.int64(seeds.derive(self.config.seed, "fedcbdr-mark", secret))
        return {"features": Samples.of(masked=masked.float()), "mask_mark": Arrays.of(mark=mark)}

    def on_leverage(self, carriers: Parcel) -> Carriers:
        scores = self._mixer().unmix(torch.tensor(carriers["basis"]["rows"])).square().sum(1)
        return {"leverage": Samples.of(scores=scores.float())}

    def on_keep(self, carriers: Parcel) -> None:
        self.memory.extend(self.shard[self.tensor(carriers["chosen"]["rows"])])

    def end_task(self, carriers: Parcel) -> None:
        """The server has already chosen what to keep."""

    def _mixer(self) -> RowMixer:
        """P is keyed by the shard itself: the same in every engine, and unknown to whoever lacks the samples."""
        key = hashlib.sha256(self.shard.x.cpu().numpy().tobytes()).digest()
        return RowMixer(len(self.shard), np.random.default_rng([self.config.seed, int.from_bytes(key)]))
