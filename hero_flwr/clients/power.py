"""The client of POWER (Zhu, Hu and Wu, 2025) replays a few samples that cover their class well.

    L = β·CE(task) + (1 − β)·CE(memory)

CE is the cross-entropy, and stored nodes are replayed without edges. The samples to store are chosen on a blend of the
local and the global model's embeddings. Once in a task, the client uploads each class's count, and its mean input
features encoded as a gradient. On molecules it uploads a mean embedding for each assay instead, in every round.

The server's half is in `strategies/power.py`. The mathematics is in `methods/power/class_gradients.py` and
`methods/power/coverage.py`.
"""

from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Carriers, ClassRows, Parcel, Prototypes
from hero_flwr.clients.families.graph_replay import GraphReplayClient
from hero_flwr.methods.power import PowerSettings
from hero_flwr.methods.power.class_gradients import GradientEncoder
from hero_flwr.methods.power.coverage import best_covering
from hero_flwr.models.graph_inputs import Nodes
from hero_flwr.models.state import copied_state
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.features import all_features

MOST_CANDIDATES = 512
"""Of the molecules in one group, so that the distance matrix stays small."""


class PowerClient(GraphReplayClient[PowerSettings]):
    def train(self) -> None:
        self.descend(self.shard, self.config.train.epochs)
        if self.examples and self.memory.budget:
            self.state["local"] = copied_state(self.model)

    def loss(self, batch: Batch) -> Tensor:
        if not len(self.memory):
            return super().loss(batch)
        old: Any
        if self.inputs.multilabel:
            drawn = self.replay_batch(self.config.train.batch_size)
            beta, old, labels = self.settings.molecule_beta, drawn.x, drawn.y
        else:
            beta, old, labels = self.settings.beta, Nodes.of(self.remembered.x.features), self.remembered.y
        logits, replayed = self.model(batch.x + old).split([len(batch.y), len(labels)])
        entropy = self.columns.cross_entropy
        return beta * entropy(logits, batch.y) + (1 - beta) * entropy(replayed, labels)

    def send(self) -> Carriers:
        return {**super().send(), **(self._assay_means() if self.inputs.multilabel else self._class_gradients())}

    def _class_gradients(self) -> Carriers:
        """Each class's count, and its mean raw features in code, once in a task."""
        code = GradientEncoder(self.inputs.shape[0], self.inputs.classes, self.config.seed).to(self.device)
        shard: Any = self.shard[:0] if self.state.get("sent") == self.position else self.shard
        self.state["sent"] = self.position
        classes, counts = shard.y.unique(return_counts=True)
        gradients = torch.zeros(len(classes), code.length)
        for row, label in enumerate(classes):
            gradients[row] = code.encode(shard.x.features[shard.y == label].mean(0), label)
        return {"gradients": ClassRows.of(classes, gradients), "counts": ClassRows.of(classes, counts[:, None])}

    def _assay_means(self) -> Carriers:
        """The mean embedding of each assay's positives in shard and memory, and the shard's positive counts."""
        data = self.training_data()
        positive, counts = (data.y == 1).float(), (self.shard.y == 1).sum(0)
        assays, counted = positive.any(0).nonzero()[:, 0], counts.nonzero()[:, 0]
        states = all_features(self.model, data)
        means = (positive.T @ states)[assays] / positive.sum(0)[assays, None]
        return {"prototypes": Prototypes.of(assays, means), "counts": ClassRows.of(counted, counts[counted, None])}

    def exemplars(self, carriers: Parcel) -> np.ndarray:
        """The best-covering samples of each group, every group's first before any group's second."""
        if self.in_last_stage or not len(self.shard):
            return np.zeros(0, np.int64)
        blended, picks = self._blended(carriers), []
        for members in self._groups(self.shard):
            chosen = best_covering(blended[members], self.settings.per_class, self.settings.radius)
            picks.append(members[chosen].tolist())
        ranked = (pick for rank in zip_longest(*picks) for pick in rank if pick is not None)
        return np.array(list(dict.fromkeys(ranked)), np.int64)

    def _blended(self, carriers: Parcel) -> Tensor:
        """z = a·h_local + (1 − a)·h_global. A client that has never trained has only the second."""
        carriers["weights"].load_into(self.model)
        shared = all_features(self.model, self.shard)
        if "local" not in self.state:
            return shared
        self.model.load_state_dict(self.state["local"])
        return torch.lerp(shared, all_features(self.model, self.shard), self.settings.local_share)

    def _groups(self, shard: Shard) -> list[np.ndarray]:
        """The samples of each class; or each assay's positives, and the molecules without any.

        Assays come in a random order, so that a full memory does not always cut the same ones.
        """
        labels, rng = shard.y.cpu().numpy(), self.rng("groups")
        if not self.inputs.multilabel:
            return [np.flatnonzero(labels == label) for label in np.unique(labels)]
        masks = rng.permutation(np.vstack([labels.T == 1, (labels != 1).all(1)]))
        return [rng.permutation(np.flatnonzero(mask))[:MOST_CANDIDATES] for mask in masks if mask.any()]
