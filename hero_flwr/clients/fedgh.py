"""The client of FedGH (Yi et al., 2023) trains its own extractor under the global head, with the cross-entropy.

It then uploads the mean feature vector of each of its classes, and no weights.

The server's half is in `strategies/fedgh.py`.
"""

from hero_flwr.carriers import Carriers, Prototypes
from hero_flwr.clients.lg_fedavg import LGFedAvgClient
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings


class FedGHClient(LGFedAvgClient[PrototypeTrainingSettings]):
    def send(self) -> Carriers:
        return {"prototypes": Prototypes.of(*self.mean_by_class())}
