from torch import nn

from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.base import Client, S


class FedAvgClient(Client[S]):
    """Trains the global model and returns it."""

    keeps_model = False

    def receive(self, carriers: Parcel) -> None:
        carriers["weights"].load_into(self.model)

    def send(self) -> Carriers:
        return {"weights": Weights.of(self.model)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        carriers["weights"].load_into(self.model)
        return self.model
