"""The client of FedOMG (Nguyen et al., 2025) trains the global model with the cross-entropy, as FedAvg's does.

The server's half is in `strategies/fedomg.py`.
"""

from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedomg import FedOMGSettings


class FedOMGClient(FedAvgClient[FedOMGSettings]):
    """Only the server's step differs from FedAvg."""
