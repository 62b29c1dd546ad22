"""The client of FedAvg (McMahan et al., 2017) trains the global model on its own samples and returns it.

It minimises the cross-entropy for `train.epochs` epochs, and predicts with the global model.

The server's half is in `strategies/fedavg.py`.
"""

from torch import nn

from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.base import Client, S


class FedAvgClient(Client[S]):
    keeps_model = False

    def receive(self, carriers: Parcel) -> None:
        carriers["weights"].load_into(self.model)

    def send(self) -> Carriers:
        return {"weights": Weights.of(self.model)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        carriers["weights"].load_into(self.model)
        return self.model
