"""The client for Flower's stock strategies trains the global model with the cross-entropy, as FedAvg's does.

The server's half is in `strategies/flower.py`.
"""

from typing import Any

from hero_flwr.clients.base import ClientContext
from hero_flwr.clients.families.instructed import FlowerAdapterClient
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.flower import REPLAYED, FlowerSettings


class StockClient(FedAvgClient[FlowerSettings]):
    """The client is FedAvg's. A strategy that may instruct its clients gets one that follows instructions."""

    def __new__(cls, context: ClientContext) -> Any:
        return super().__new__(cls) if context.settings.strategy in REPLAYED else FlowerAdapterClient(context)
