"""The server of the plain replay baseline takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/replay.py`.
"""

from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.fedavg import FedAvg


class Replay(FedAvg[FedAvgSettings]):
    """Only the clients' memory differs from FedAvg."""
