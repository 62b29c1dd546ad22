"""The server of Re-Fed+ (Li et al., 2024 and 2025) takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/refed_plus.py`.
"""

from hero_flwr.methods.refed_plus import ReFedSettings
from hero_flwr.strategies.fedavg import FedAvg


class ReFed(FedAvg[ReFedSettings]):
    """Only the clients' choice of samples differs from FedAvg."""
