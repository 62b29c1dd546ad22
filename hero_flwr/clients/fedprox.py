"""The client of FedProx (Li et al., 2020) adds a pull toward the round's global model to the cross-entropy CE.

    L = CE + (μ/2)·‖w − w_g‖²

Here w holds the parameters that are being trained, and w_g holds those that came in this round's message.

The server's half is in `strategies/fedprox.py`.
"""

import torch
from torch import Tensor

from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedprox import FedProxSettings
from hero_flwr.training.data import Batch


class FedProxClient(FedAvgClient[FedProxSettings]):
    crops_kernels = False
    captures_steps = True

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.anchors = [parameter.detach().clone() for parameter in self.model.parameters()]

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) + self.penalty()

    def penalty(self) -> Tensor:
        pairs = zip(self.model.parameters(), self.anchors, strict=True)
        squares = [(parameter - anchor).square().sum() for parameter, anchor in pairs]
        return self.settings.mu / 2 * torch.stack(squares).sum()
