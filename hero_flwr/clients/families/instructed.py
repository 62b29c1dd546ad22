"""A client that does what a Flower strategy asks: a rate, epochs, a batch size, a proximal term or a clipped update.

With w_g the parameters that came in the message, `proximal_mu` adds (μ/2)·‖w − w_g‖² to the loss. `clipping_norm`
scales the update w − w_g down to that norm, as Flower's clipping mods do. The requests are listed in
`methods/families/instructions.py`, and the server's half is in `strategies/families/flower_adapter.py`.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.base import Client, S
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.training.data import Batch


class Instructed(Client[S]):
    """Goes before any client whose `receive` loads the global model."""

    crops_kernels = False
    asked: Mapping[str, float] = {}

    def receive(self, carriers: Parcel) -> None:
        if "instructions" in carriers:
            self.asked = {name: float(value) for name, value in carriers.pop("instructions").arrays.items()}
        changes = {name: int(self.asked[name]) for name in ("epochs", "batch_size") if name in self.asked}
        self.config = self.config.model_copy(update={"train": self.config.train.model_copy(update=changes)})
        super().receive(carriers)
        if self.asked.keys() & {"proximal_mu", "clipping_norm"}:
            self._received = [(parameter, parameter.detach().clone()) for parameter in self.model.parameters()]

    @property
    def lr(self) -> float:
        return self.asked.get("lr", super().lr)

    def loss(self, batch: Batch) -> Tensor:
        loss, mu = super().loss(batch), self.asked.get("proximal_mu")
        return loss + mu / 2 * self._squared_update() if mu else loss

    @torch.no_grad()
    def send(self) -> Carriers:
        if (limit := self.asked.get("clipping_norm")) is not None:
            norm = float(self._squared_update().sqrt())
            self.metrics["norm_bit"] = float(norm > limit)
            for parameter, received in self._received if norm > limit else ():
                parameter.copy_(received + (parameter - received) * (limit / norm))
        with torch.enable_grad():
            return super().send()

    def _squared_update(self) -> Tensor:
        return torch.stack([(parameter - received).square().sum() for parameter, received in self._received]).sum()


class FlowerAdapterClient(Instructed[S], FedAvgClient[S]):
    def send(self) -> Carriers:
        """With the figures that Flower's strategies read from a reply's metrics."""
        weights = super().send()
        return {**weights, "figures": Arrays.of(**{name: self.metrics.get(name, 0.0) for name in ("loss", "norm_bit")})}
