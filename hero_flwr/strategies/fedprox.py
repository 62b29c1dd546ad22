from hero_flwr.methods.fedprox import FedProxSettings
from hero_flwr.strategies.fedavg import FedAvg


class FedProx(FedAvg[FedProxSettings]):
    """The server is FedAvg's. The method lies in the clients' loss."""
