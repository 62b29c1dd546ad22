from hero_flwr.carriers import Carriers, Prototypes
from hero_flwr.clients.lg_fedavg import LGFedAvgClient
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings
from hero_flwr.training.features import mean_features


class FedGHClient(LGFedAvgClient[PrototypeTrainingSettings]):
    """Trains under the global head, then uploads its class means in place of the head."""

    def send(self) -> Carriers:
        return {"prototypes": Prototypes.of(*mean_features(self.model, self.training_data(), self.inputs.classes))}
