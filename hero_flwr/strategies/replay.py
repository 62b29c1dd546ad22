from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.fedavg import FedAvg


class Replay(FedAvg[FedAvgSettings]):
    """Only the clients' memory differs from FedAvg."""
