from torch import nn

from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.base import Client, S


class LGFedAvgClient(Client[S]):
    """Trains its own extractor under the global head, and predicts with the newest global head."""

    def receive(self, carriers: Parcel) -> None:
        carriers["head"].load_into(self.model.head)

    def send(self) -> Carriers:
        return {"head": Weights.of(self.model.head)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        carriers["head"].load_into(self.model.head)
        return self.model
