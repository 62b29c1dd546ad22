"""The server of FedProx (Li et al., 2020) takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/fedprox.py`.
"""

from hero_flwr.methods.fedprox import FedProxSettings
from hero_flwr.strategies.fedavg import FedAvg


class FedProx(FedAvg[FedProxSettings]):
    """The server is FedAvg's. The method lies in the clients' loss."""
