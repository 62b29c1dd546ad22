"""FedProx (Li et al., 2020) is FedAvg with a proximal term, which limits how far a client drifts in a round.

This file declares the method. Its halves are `strategies/fedprox.py` and `clients/fedprox.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Method
from hero_flwr.methods.fedavg import FedAvgSettings


class FedProxSettings(FedAvgSettings):
    mu: float = setting(
        0.01, "μ in CE + (μ/2)·‖w − w_global‖².", source="the default of the official code's optimizer", ge=0
    )


METHOD = Method(
    name="fedprox",
    description="FedProx: FedAvg with a quadratic pull toward the round's global model",
    paper="Li et al., 2020",
    strategy="hero_flwr.strategies.fedprox:FedProx",
    client="hero_flwr.clients.fedprox:FedProxClient",
    settings=FedProxSettings,
    scored="global",
    needs=["same_model"],
    graphs=["node", "molecule"],
    differences="No stragglers are simulated, since HERO gives every participant the same epochs.",
)
