from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.fedavg import FedAvg


class Joint(FedAvg[FedAvgSettings]):
    """Only the clients' data differs from FedAvg."""
