"""The client of our approximation of STAMP (Nguyen, Nguyen and Pham, 2025) matches the updates of its own tasks.

    upload = θ + η·match({θ_i − θ})

Here θ is the global model, and θ_0 is θ after training on the current task. For each finished task i, θ_i is θ_0 after
further training on that task's coreset. The function match gives the direction near the mean update that best serves
the worst-served task. Herding picks the coreset at a task's end.

The server's half is in `strategies/stamp.py`. The mathematics is in `methods/families/gradient_matching.py`.
"""

import numpy as np
import torch
from torch import nn

from hero_flwr.carriers import Parcel, Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.families.gradient_matching import GradientMatching
from hero_flwr.methods.stamp import StampSettings
from hero_flwr.training.data import Shard
from hero_flwr.training.herding import herding_order
from hero_flwr.training.memory import ReplayMemory
from hero_flwr.training.vectors import load_parameters, parameter_vector


class StampClient(FedAvgClient[StampSettings]):
    def train(self) -> None:
        settings, start = self.settings, parameter_vector(self.model)
        self.descend(self.shard, self.config.train.epochs)
        members, vectors = [Weights.of(self.model)], [parameter_vector(self.model)]
        metrics = dict(self.metrics)
        for coreset in self.coresets():
            members[0].load_into(self.model)
            self.descend(coreset, settings.coreset_epochs or self.config.train.epochs)
            members.append(Weights.of(self.model))
            vectors.append(parameter_vector(self.model))
        matching = GradientMatching(
            settings.client_kappa, settings.client_solver_steps, settings.solver_lr, settings.client_solver_momentum
        )
        direction, shares = matching.direction(torch.stack(vectors).sub_(start))
        Weights.mean(members).load_into(self.model)  # for the buffers
        load_parameters(self.model, start + settings.client_lr * direction)
        self.examples = len(self.shard) + len(self.memory)
        self.metrics |= metrics | {"current_share": float(shares[0])}

    def coresets(self) -> list[Shard]:
        """The memory, split by task, oldest first."""
        if not len(self.memory):
            return []
        held, positions = self.memory.samples(self.shard), self._positions.samples(self.shard).x
        return [held[positions == position] for position in positions.unique()]

    def end_task(self, carriers: Parcel) -> None:
        if self.memory.budget and not self.in_last_stage:
            preference, labels = self.exemplars(carriers), self.shard.y
            self.memory.add(self.shard, preference)
            self._positions.add(Shard(torch.full_like(labels, self.position), labels, nn.Identity()), preference)

    def exemplars(self, carriers: Parcel) -> np.ndarray:
        self.receive(carriers)
        return herding_order(self.model, self.shard, self.memory.budget)

    @property
    def _positions(self) -> ReplayMemory:
        """Holds each kept sample's task in place of its input. Given the same offers, it keeps the same rows."""
        return ReplayMemory(self.state.setdefault("positions", {}), self.memory.budget)
