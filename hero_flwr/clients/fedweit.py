"""The client of FedWeIT (Yoon et al., 2021) composes each weight matrix of task t from three parts.

    W_t = B·σ(m_t) + A_t + Σ_j α_j·A_j
    L = CE + λ₁·Σ_{i≤t} |A_i|₁ + λ_m·|m_t|₁ + (λ₂/2)·Σ_{i<t} ‖B·σ(m_i) + A_i − W*_i‖² + weight decay

B is the shared base, m_t a mask under the sigmoid σ, and A_t the task's sparse addition. The A_j are other clients'
additions, with the learned attention α. CE is the cross-entropy, and W*_i is B·σ(m_i) + A_i as task t began. The client
uploads the units of B with the largest |m_t|. It is not told a test sample's task, so the highest logit of all its
tasks' networks predicts.

The server's half is in `strategies/fedweit.py`. The mathematics is in `methods/fedweit/decomposition.py`.
"""

from functools import cached_property

import torch
from torch import Tensor, nn

from hero_flwr.carriers import Carriers, Parcel, Sparse
from hero_flwr.clients.base import Client
from hero_flwr.methods.families.task_networks import Ensemble
from hero_flwr.methods.fedweit import FedWeITSettings
from hero_flwr.methods.fedweit.decomposition import (
    DecomposedWeight,
    TaskParts,
    Tensors,
    decomposed_weights,
    strongest_units,
)
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import Columns


class FedWeITClient(Client[FedWeITSettings]):
    """Its state is the `base`, the parts of all its `tasks`, and the `anchors` of the earlier ones.

    `model` gives the initial weights, and runs with the composed ones in their place.
    """

    keeps_model = False
    crops_kernels = False

    @cached_property
    def base(self) -> Tensors:
        stored = self.state.get("base") or decomposed_weights(self.model)
        return {name: tensor.detach().to(self.device, copy=True) for name, tensor in stored.items()}

    @property
    def tasks(self) -> list[TaskParts]:
        return self.state.get("tasks", [])

    @cached_property
    def columns(self) -> Columns:
        """The task's own classes. Replayed samples add the earlier ones, as negatives."""
        return Columns(self.seen_classes if len(self.memory) else self.task_classes, self.inputs.classes, self.device)

    def receive(self, carriers: Parcel) -> None:
        """A task opens here, so that one which the client never trains on has no network."""
        if not len(self.shard):
            return
        donors = len(carriers["foreign"].names) // len(self.base)
        if not self.tasks or self.tasks[-1].position != self.position:
            self.state["anchors"] = {name: [t.own(name, b) for t in self.tasks] for name, b in self.base.items()}
            self.state["tasks"] = [*self.tasks, TaskParts.start(self.model, donors, self.task_classes, self.position)]
        self.model.load_state_dict(self.tasks[-1].rest, strict=False)
        self.layers: list[DecomposedWeight] = []
        for name, base in self.base.items():
            self._write(base, carriers["base"], name)
            foreign = base.new_zeros(donors, base.numel())
            for j in range(donors):
                self._write(foreign[j], carriers["foreign"], f"{j}:{name}")
            anchors, form = self.state["anchors"][name], (self.settings.retroactive, self.settings.gate == "constant")
            self.layers.append(DecomposedWeight(name, base, self.tasks, anchors, foreign, *form))

    def _write(self, tensor: Tensor, sparse: Sparse, name: str) -> None:
        positions, rows = map(self.tensor, sparse.parts(name))
        tensor[positions] = rows.to(tensor.dtype)

    def trainable(self) -> list[nn.Module]:
        return [self.model, *self.layers]

    def loss(self, batch: Batch) -> Tensor:
        logits = torch.func.functional_call(self.model, {layer.name: layer() for layer in self.layers}, (batch.x,))
        s = self.settings
        penalty = sum(layer.penalty(s.l1, s.drift, s.mask_l1, s.decay) for layer in self.layers)
        return self.columns.cross_entropy(logits, batch.y) + penalty

    def train(self) -> None:
        if not len(self.shard):
            return
        super().train()
        for layer in self.layers:
            layer.write_back()
        self.state["base"] = self.base = {layer.name: layer.base.detach() for layer in self.layers}
        self.tasks[-1].rest = {name: t for name, t in self.model.state_dict().items() if name not in self.base}
        kept = torch.cat(
            [addition.flatten().abs() > self.settings.l1 for addition in self.tasks[-1].additions.values()]
        )
        self.metrics["addition_density"] = float(kept.float().mean())

    def send(self) -> Carriers:
        if not len(self.shard):
            return {"base": Sparse.of(self.base, {name: [False] * len(base) for name, base in self.base.items()})}
        units = {name: strongest_units(mask, self.settings.withheld) for name, mask in self.tasks[-1].masks.items()}
        return {"base": Sparse.of(self.base, units)}

    def on_share(self, carriers: Parcel) -> Carriers:
        flat = {name: addition.flatten() for name, addition in self.tasks[-1].additions.items()}
        return {"additions": Sparse.of(flat, {name: a.abs() > self.settings.l1 for name, a in flat.items()})}

    def predictor(self, carriers: Parcel) -> nn.Module:
        """Every task's network runs on every sample."""
        members = [(task.network(self.model, self.base, self.settings.l1), task.classes) for task in self.tasks]
        return Ensemble(members, self.inputs.classes)

    def task_predictor(self, carriers: Parcel, position: int) -> nn.Module:
        own = [task for task in self.tasks if task.position == position]
        members = [(task.network(self.model, self.base, self.settings.l1), task.classes) for task in own]
        return Ensemble(members, self.inputs.classes)
