from hero_flwr.carriers import Carriers, Prototypes
from hero_flwr.clients.fedproto import FedProtoClient
from hero_flwr.training.features import mean_features


class FedTGPClient(FedProtoClient):
    """FedProto's loss and prediction. The class means come from a pass after training."""

    def send(self) -> Carriers:
        return {"prototypes": Prototypes.of(*mean_features(self.model, self.training_data(), self.inputs.classes))}
