"""The client of LG-FedAvg (Liang et al., 2020) trains its own extractor together with the global head.

It minimises the cross-entropy and uploads only the head. It predicts with its extractor under the newest global head.

The server's half is in `strategies/lg_fedavg.py`.
"""

from torch import nn

from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.base import Client, S


class LGFedAvgClient(Client[S]):
    def receive(self, carriers: Parcel) -> None:
        carriers["head"].load_into(self.model.head)

    def send(self) -> Carriers:
        return {"head": Weights.of(self.model.head)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        carriers["head"].load_into(self.model.head)
        return self.model
