"""The client of LGA (Dong et al., 2023) weights both its classification and its distillation loss.

    L = λ·(L_CB + L_SD)

Both are binary cross-entropies of the logits z. L_CB has the label y as its target, and L_SD has the teacher's outputs
on old classes. After t tasks, a sample's weight is (1 − σ(z_y))^(t/(t + 1)), where σ is the sigmoid, divided by the
mean of that value over the batch's samples of the same task, and then clipped. Until there is a teacher, the loss is
L_CB. The rest of the client is in `clients/families/proxy.py`.

With `method.groups=cumulative`, each old task's group also holds all earlier tasks, and an exemplar's weight is the sum
over the groups that it is in.

The server's half is in `strategies/lga.py`. The mathematics is in `methods/families/weighted_losses.py`.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.families.proxy import ProxyClient
from hero_flwr.methods.families.weighted_losses import binary_cross_entropy, relative_to_group
from hero_flwr.methods.lga import LGASettings
from hero_flwr.training.data import Batch
from hero_flwr.training.features import all_features


class LGAClient(ProxyClient[LGASettings]):
    def weights(self, gaps: Tensor, batch: Batch) -> Tensor:
        tasks = torch.where(self.is_exemplar(batch), self._origins[batch.y], self.position)
        softened = gaps ** (self.position / (self.position + 1))
        weights = relative_to_group(softened, tasks)
        if self.settings.groups == "cumulative":
            old = sum((tasks <= last) * relative_to_group(softened, tasks <= last) for last in range(self.position))
            weights = torch.where(tasks < self.position, old, weights)
        return weights.clamp(self.settings.min_weight, self.settings.max_weight)

    def loss_with_teacher(self, own: Tensor, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        return self.settings.lam * (own + binary_cross_entropy(logits, targets, weights))

    def on_spread(self, carriers: Parcel) -> Carriers:
        """Σ trace(Cov_c) / d over the classes with at least two samples, and their number."""
        carriers["weights"].load_into(self.model)
        features, (labels, counts) = all_features(self.model, self.shard), self.shard.y.unique(return_counts=True)
        spreads = [float(features[self.shard.y == label].var(0).mean()) for label in labels[counts > 1]]
        return {"spread": Arrays.of(total=np.float32(sum(spreads)), classes=np.int32(len(spreads)))}

    def end_task(self, carriers: Parcel) -> None:
        super().end_task(carriers)
        self.state["origins"] = self.state.get("origins", {}) | dict.fromkeys(self.task_classes, self.position)

    @cached_property
    def _origins(self) -> Tensor:
        """The position of the last finished task that had each class."""
        origins = self.state.get("origins", {})
        return self.tensor(np.array([origins.get(label, -1) for label in range(self.inputs.classes)]))
