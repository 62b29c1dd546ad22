"""The server of FedSSI (Li et al., 2025) takes the weighted mean of the clients' models, as FedAvg's does.

The client's half is in `clients/fedssi.py`.
"""

from hero_flwr.methods.fedssi import FedSSISettings
from hero_flwr.strategies.fedavg import FedAvg


class FedSSI(FedAvg[FedSSISettings]):
    """Only the clients' loss differs from FedAvg."""

    def state_growth(self, model: int) -> tuple[int, int]:
        """A client keeps each parameter's importance, and its value when the last task ended."""
        return 0, 2 * model * (self.plan.stages > 1)
