"""The client of FedTGP (Zhang et al., 2024) has FedProto's loss and prediction, which are in `clients/fedproto.py`.

It differs only in its upload: the mean features of each class come from a pass over its samples after training.

The server's half is in `strategies/fedtgp.py`.
"""

from hero_flwr.carriers import Carriers, Prototypes
from hero_flwr.clients.fedproto import FedProtoClient


class FedTGPClient(FedProtoClient):
    def send(self) -> Carriers:
        return {"prototypes": Prototypes.of(*self.mean_by_class())}
