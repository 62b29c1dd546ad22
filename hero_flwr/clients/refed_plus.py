"""The client of our approximation of Re-Fed+ (Li et al., 2024 and 2025) keeps its most important samples for replay.

At a task's end, a scoring model v starts at the global weights w and trains on the memory and the finished task:

    v ← v − η·(∇CE + q·(v − w))
    I(x) = Σ_p G_p(x) / p

Here CE is the cross-entropy, q is the pull toward w, and G_p(x) is the squared norm of the gradient of the sample x
after epoch p. The samples with the highest importance I stay, whatever their classes.

The server's half is in `strategies/refed_plus.py`. The mathematics is in `methods/families/global_pull.py`.
"""

import numpy as np
import torch

from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.families.global_pull import global_pull
from hero_flwr.methods.refed_plus import ReFedSettings
from hero_flwr.training import loop
from hero_flwr.training.data import Shard
from hero_flwr.training.optimizers import SGD
from hero_flwr.training.sample_gradients import squared_gradient_norms


class ReFedClient(FedAvgClient[ReFedSettings]):
    own_memory_policy = True

    def end_task(self, carriers: Parcel) -> None:
        if self.in_last_stage or not self.memory.budget:
            return
        candidates = self.memory.samples(self.shard) + self.shard
        self.receive(carriers)
        scores = self.importance(candidates) if len(candidates) > self.memory.budget else np.zeros(len(candidates))
        self.memory.replace(candidates, np.argsort(-scores, kind="stable"))

    def importance(self, candidates: Shard) -> np.ndarray:
        """I(x) = Σ G_p(x)/p, while this message's copy of the global model is fitted as the scoring model."""
        parameters = list(self.model.parameters())
        anchors = [parameter.detach().clone() for parameter in parameters]
        pull = global_pull(self.settings.lam)

        @torch.no_grad()
        def add_pull() -> None:
            for parameter, anchor in zip(parameters, anchors, strict=True):
                if parameter.grad is not None:
                    parameter.grad.add_(parameter - anchor, alpha=pull)

        total, optimizer = np.zeros(len(candidates)), SGD(parameters, self.settings.scoring_lr)
        for step in range(1, self.settings.steps + 1):
            loop.descend([self.model], self.batches(candidates, 1), self.loss, optimizer, add_pull)
            total += squared_gradient_norms(self.model, candidates, self.columns.cross_entropy) / step
        return total
