"""The server of the joint-training upper bound takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/joint.py`.
"""

from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.fedavg import FedAvg


class Joint(FedAvg[FedAvgSettings]):
    """Only the clients' data differs from FedAvg."""
