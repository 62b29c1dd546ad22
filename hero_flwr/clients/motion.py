"""The client of MOTION (Wan et al., 2025) trains on its task's graph beside a coarse graph of all earlier tasks.

At a task's end, it scores the nodes of both graphs, keeps the best share 1 − r, and merges each other node into the
kept one with the nearest embedding. A uniform sample of nodes is always kept. On molecules, where the form is ours, it
stores some molecules intact and coarsens others one by one, and adds stored molecules to each batch.

The server's half is in `strategies/motion.py`. The mathematics is in `methods/motion/coarsening.py` and
`methods/motion/reservoir.py`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hero_flwr.carriers import Parcel
from hero_flwr.clients.families.graph_replay import GraphReplayClient
from hero_flwr.errors import InputError
from hero_flwr.graph_extra import library
from hero_flwr.methods.motion import MotionSettings
from hero_flwr.methods.motion.coarsening import NodeMerge, coarse_size, coarsen_molecule
from hero_flwr.methods.motion.reservoir import Reservoir
from hero_flwr.models.graph_inputs import Nodes
from hero_flwr.training.data import Batch
from hero_flwr.training.features import all_features


class MotionClient(GraphReplayClient[MotionSettings]):
    own_memory_policy = True

    def describe(self) -> dict[str, Any]:
        library("networkx")
        if self.inputs.modality == "molecule" and not hasattr(self.model.extractor, "atom_states"):
            raise InputError(
                "motion merges atoms by their embeddings, and this model's extractor has no "
                "atom_states(molecules) that returns them. Add that method, or set model.name=gin."
            )
        return super().describe()

    def training_data(self) -> Any:
        return self.shard if self.inputs.multilabel else super().training_data()

    def loss(self, batch: Batch) -> Tensor:
        if self.inputs.multilabel and len(self.memory):
            old = self.replay_batch(len(batch.y))
            batch = replace(batch, x=batch.x + old.x, y=torch.cat([batch.y, old.y]))
        return super().loss(batch)

    @torch.no_grad()
    def end_task(self, carriers: Parcel) -> None:
        """Coarsen once, with the stage's final global model."""
        if self.memory.budget and len(self.shard):
            carriers["weights"].load_into(self.model.eval())
            stored = self._molecules() if self.inputs.multilabel else self._coarse_graph()
            self.memory.replace(stored, np.arange(len(stored)))

    def _reservoir(self, name: str, capacity: int) -> Reservoir:
        """It holds positions in the memory."""
        held, offered = self.state.get(name, ([], 0))
        return Reservoir(capacity, list(held), offered)

    def _coarse_graph(self) -> Any:
        """A supernode has its members' mean features and mean labels. Its target is the largest of those."""
        union, budget = self.remembered + self.shard, self.memory.budget
        protected = self._reservoir("protected", min(self.settings.reservoir, budget))
        protected.offer(range(len(self.memory), len(union)), self.rng("reservoir"))
        size = min(budget, max(len(protected.held), coarse_size(len(union), self.settings.reduction)))
        merge = NodeMerge.of(all_features(self.model, union), union.x.edges, size, protected.held, self.rng("experts"))
        labels = one_hot(union.y, self.inputs.classes).float()
        labels[: len(self.memory)] = self.state.get("soft_labels", labels[:0])
        self.state["soft_labels"] = labels = merge.mean(labels)
        self.state["protected"] = (merge.into[protected.held].tolist(), protected.offered)
        return replace(
            union, x=Nodes.of(merge.mean(union.x.features), merge.edges(union.x.edges)[0]), y=labels.argmax(1)
        )

    def _molecules(self) -> Any:
        """A reservoir of intact molecules, and a second one of those that it turns away, each coarsened on entry."""
        old, budget, rng = len(self.memory), self.memory.budget, self.rng("reservoir")
        intact = self._reservoir("intact", min(self.settings.reservoir, -(-budget // 2)))
        coarse = self._reservoir("coarse", budget - intact.capacity)
        already = set(coarse.held)
        coarse.offer(intact.offer(range(old, old + len(self.shard)), rng), rng)

        def molecule(position: int) -> Any:
            source, at = (self.remembered, position) if position < old else (self.shard, position - old)
            return source[at : at + 1]

        parts, extractor, experts = list(map(molecule, intact.held)), self.model.extractor, self.rng("experts")
        for position in coarse.held:
            one = molecule(position)
            if position not in already:
                hidden = extractor.atom_states(one.x)  # type: ignore[operator]
                one = replace(one, x=coarsen_molecule(one.x, hidden, self.settings.reduction, experts))
            parts.append(one)
        self.state["intact"] = (list(range(len(intact.held))), intact.offered)
        self.state["coarse"] = (list(range(len(intact.held), len(parts))), coarse.offered)
        return sum(parts[1:], parts[0])
