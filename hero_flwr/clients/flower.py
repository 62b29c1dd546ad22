"""The client for Flower's stock strategies trains the global model with the cross-entropy, as FedAvg's does.

The server's half is in `strategies/flower.py`.
"""

from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.flower import FlowerSettings


class StockClient(FedAvgClient[FlowerSettings]):
    """The client is FedAvg's. Flower's stock strategies differ only in how they aggregate."""
