"""The server of FedALA (Zhang et al., 2023) takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/fedala.py`.
"""

from hero_flwr.methods.fedala import FedALASettings
from hero_flwr.strategies.fedavg import FedAvg


class FedALA(FedAvg[FedALASettings]):
    """FedAvg's server. The blend happens on the clients."""
