"""The client of our approximation of CAN (Rong et al., 2025) distils on a buffer of synthetic images.

    L = CE + α·L_KD

CE is the cross-entropy on real samples. L_KD is the cross-entropy from the teacher's softened logits, which come with
the buffer, to the client's. The client also reports how many samples of each class it has and how many it gets right,
from which the server chooses the experts.

The server's half is in `strategies/can.py`. The mathematics is in `methods/can/expert_synthesis.py`.
"""

from functools import cached_property

import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.families.data_free import PoolClient
from hero_flwr.methods.can import CANSettings
from hero_flwr.methods.can.expert_synthesis import class_hits
from hero_flwr.methods.families.image_pool import cycle, pool_of
from hero_flwr.training.data import Batch
from hero_flwr.training.features import all_features
from hero_flwr.training.losses import Columns, soft_cross_entropy


class CANClient(PoolClient[CANSettings]):
    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if "buffer" in carriers:
            buffer, train = carriers["buffer"], self.config.train
            self.known, self.targets = frozenset(buffer["classes"].tolist()), self.tensor(buffer["logits"])
            pool = pool_of(self.tensor(buffer["images"]), self.tensor(buffer["limits"]))
            self.synthetic = cycle(pool, max(2, train.batch_size), train.augment, self.rng("pool"))

    def loss(self, batch: Batch) -> Tensor:
        if self.settings.softmax == "split":
            return self.split_loss(batch)
        if self.synthetic is None:
            return super().loss(batch)
        replayed, columns, temperature = next(self.synthetic), self._joint, self.settings.temperature
        logits = self.model(torch.cat([batch.x, replayed.x]))
        real, synthetic = logits[: len(batch.y)], columns.of(logits[len(batch.y) :])
        teacher = torch.full_like(synthetic, -torch.inf)
        teacher[:, columns.positions(self.old.index)] = self.targets[replayed.index]
        distilled = soft_cross_entropy(synthetic, teacher, temperature)
        return columns.cross_entropy(real, batch.y) + self.settings.alpha * distilled

    def split_loss(self, batch: Batch) -> Tensor:
        """TARGET's loss."""
        loss = self.new.cross_entropy(self.model(batch.x), batch.y)
        if self.synthetic is None or len(self.old.index) < 2:
            return loss
        replayed = next(self.synthetic)
        logits = self.old.of(self.model(replayed.x))
        distilled = soft_cross_entropy(logits, self.targets[replayed.index], self.settings.temperature)
        return loss + self.settings.alpha * distilled

    @cached_property
    def _joint(self) -> Columns:
        return self.columns_of(self.known.union(self.columns.index.tolist()))

    @torch.no_grad()
    def send(self) -> Carriers:
        logits = self.model.head(all_features(self.model, self.shard))
        return {**super().send(), "hits": Arrays.of(hits=class_hits(logits, self.shard.y, self.columns))}
