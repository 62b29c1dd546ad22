"""The client of FedKD (Wu et al., 2022) trains its private model and the shared auxiliary model to imitate each other.

    L = CE + CE_a + (KL(p_a ‖ p) + KL(p ‖ p_a) + MSE(u, W·u_a)) / D

The private model has the cross-entropy CE, the predictions p and the features u, and the subscript a marks those of the
auxiliary model. W is a private linear map, and D = CE + CE_a counts as a constant. The client uploads the auxiliary
model's change, compressed.

The server's half is in `strategies/fedkd.py`. The mathematics is in `methods/fedkd/svd_compression.py`.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import seeds
from hero_flwr.carriers import CarrierError, Carriers, Factored, Parcel
from hero_flwr.clients.families.mutual_learning import MutualClient
from hero_flwr.methods.fedkd import FedKDSettings
from hero_flwr.methods.fedkd.svd_compression import compress, restore
from hero_flwr.models.state import sent_parameters
from hero_flwr.training.data import Batch
from hero_flwr.training.layers import seeded_linear

LEAST_DAMPING = 1e-6


class FedKDClient(MutualClient[FedKDSettings]):
    captures_steps = True

    @cached_property
    def projector(self) -> nn.Module:
        """W, from the auxiliary model's features to the private model's."""
        seed = seeds.derive(self.config.seed, "init", "projector")
        return self.keep("projector", seeded_linear(self.auxiliary.width, self.model.width, seed, bias=False))

    def receive(self, carriers: Parcel) -> None:
        self.energy = float(carriers["status"]["energy"])
        self.received = self.global_weights(carriers)
        if self.settings.compress == "update":
            self.state["received"] = {"version": int(carriers["status"]["version"]), "weights": self.received}
        weights = {name: torch.tensor(array) for name, array in self.received.items()}
        self.auxiliary.load_state_dict(weights | self.state.get("buffers", {}), strict=False)

    def global_weights(self, carriers: Parcel) -> dict[str, np.ndarray]:
        """The auxiliary model's parameters: sent in full, or the last ones received and an update."""
        shapes = {name: parameter.shape for name, parameter in sent_parameters(self.auxiliary).items()}
        if "update" not in carriers:
            return {name: restore(carriers["auxiliary"].parts(name), shape) for name, shape in shapes.items()}
        version, held = int(carriers["status"]["version"]), self.state.get("received", {})
        if held.get("version") == version:  # it came in a round in which nobody had a sample
            return held["weights"]
        if held.get("version") != version - 1:
            raise CarrierError(f"the update needs version {version - 1} of the auxiliary model, which is not here")
        update = carriers["update"]
        return {name: held["weights"][name] + restore(update.parts(name), shape) for name, shape in shapes.items()}

    def trainable(self) -> list[nn.Module]:
        return [self.model, self.auxiliary, self.projector]

    def loss(self, batch: Batch) -> Tensor:
        # Pooled features come transposed, a layout in which the products with W are several times slower.
        own, shared = self.model.features(batch.x).contiguous(), self.auxiliary.features(batch.x).contiguous()
        private, auxiliary = self.model.head(own), self.auxiliary.head(shared)
        task = self.columns.cross_entropy(private, batch.y) + self.columns.cross_entropy(auxiliary, batch.y)
        imitation = self.imitation(private, auxiliary) + self.imitation(auxiliary, private)
        matching = functional.mse_loss(own, self.projector(shared))
        if self.settings.detach:
            return task + (imitation + matching) / task.detach().clamp(min=LEAST_DAMPING)
        return task + (imitation + 2 * matching) / task.clamp(min=LEAST_DAMPING)

    def send(self) -> Carriers:
        saved = self.auxiliary.state_dict()
        self.state["buffers"] = {name: buffer for name, buffer in self.auxiliary.named_buffers() if name in saved}
        arrays = Factored.whole(self.auxiliary).arrays
        if self.settings.compress == "update":
            arrays = {name: array - self.received[name] for name, array in arrays.items()}
        return {self.settings.upload: Factored.of({name: compress(a, self.energy) for name, a in arrays.items()})}
