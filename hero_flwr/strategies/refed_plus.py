from hero_flwr.methods.refed_plus import ReFedSettings
from hero_flwr.strategies.fedavg import FedAvg


class ReFed(FedAvg[ReFedSettings]):
    """Only the clients' choice of samples differs from FedAvg."""
