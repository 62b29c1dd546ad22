"""The server of FedGen (Zhu et al., 2021) averages the clients' heads, and then trains a generator G of features.

    L_G = CE(h(G(ỹ, ε)), ỹ)

Here CE is the cross-entropy, h is the averaged head, and ε is noise. The label ỹ is drawn from the prior π, which is
each class's share of all the label counts that clients have reported.

The client's half is in `clients/fedgen.py`. The mathematics is in `methods/fedgen/feature_generator.py`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, CarrierError, Carriers, Reply, Weights
from hero_flwr.methods.fedgen import FedGenSettings
from hero_flwr.methods.fedgen.feature_generator import FeatureGenerator
from hero_flwr.strategies.families.server_training import ServerTraining
from hero_flwr.strategies.lg_fedavg import LGFedAvg
from hero_flwr.training.data import Batch


class FedGen(LGFedAvg[FedGenSettings], ServerTraining[FedGenSettings]):
    def setup(self) -> None:
        super().setup()
        sizes = (self.inputs.classes, self.settings.noise_dim, self.settings.hidden_dim, self.width)
        self._generator = FeatureGenerator(*sizes).to(self.device)
        self.generator = Weights.of(self._generator)
        self.counts = np.zeros(self.inputs.classes, np.int64)
        self.counted: dict[int, int] = {}  # the position of each client's last shard in the counts
        self._frozen_head = self.new_model().head.to(self.device).eval().requires_grad_(False)

    @property
    def prior(self) -> np.ndarray:
        """π, over every shard reported so far. It is all zeros before the first."""
        return (self.counts / max(1, self.counts.sum())).astype(np.float32)

    def configure(self, client: int) -> Carriers:
        return {"head": self.head, "generator": self.generator, "prior": Arrays.of(prior=self.prior)}

    def expected(self, exchange: str) -> Carriers:
        return {"head": self.head, "counts": Arrays.of(counts=np.zeros(self.inputs.classes, np.int32))}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        if exchange == "train":
            counts = reply["counts"]["counts"]
            if (counts < 0).any() or not set(np.flatnonzero(counts).tolist()) <= self.seen_classes():
                raise CarrierError("it has a count that is negative or of an unseen class")

    def needs_each_reply(self) -> str:
        return "it adds a client's label counts when that client first trains on a task, and so would see them"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        columns = self.seen_columns()
        for reply in replies:
            counts = reply["counts"]["counts"]
            position = self.plan.position(reply.client, self.stage)
            if self.counted.get(reply.client) != position:
                self.counts, self.counted[reply.client] = self.counts + counts, position
        super().aggregate(replies)
        if not self.counts.any():
            return
        self.head.load_into(self._frozen_head)
        self.generator.load_into(self._generator)

        def loss(batch: Batch) -> Tensor:
            return columns.cross_entropy(self._frozen_head(self._generator(batch.x, batch.y)), batch.y)

        settings, prior, rng = self.settings, self.prior, self.rng("generator")
        batches = (self._generator.draw(prior, settings.server_batch_size, rng) for _ in range(settings.server_steps))
        self.descend(self._generator, batches, loss, torch.optim.Adam(self._generator.parameters(), settings.server_lr))
        self.generator = Weights.of(self._generator)
