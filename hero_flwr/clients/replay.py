"""The client of the plain replay baseline trains on its current task and a random memory, shuffled together.

The server's half is in `strategies/replay.py`.
"""

from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedavg import FedAvgSettings


class ReplayClient(FedAvgClient[FedAvgSettings]):
    """Every client already fills a random, class-balanced memory of `train.replay` samples."""
