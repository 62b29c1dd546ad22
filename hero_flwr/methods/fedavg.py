"""FedAvg (McMahan et al., 2017) has the participants train copies of one global model, and averages the copies.

Most methods that share a whole model extend its settings and its two halves.

This file declares the method. Its halves are `strategies/fedavg.py` and `clients/fedavg.py`.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import Method
from hero_flwr.methods.families.averaging_settings import WEIGHTING, AveragingSettings


class FedAvgSettings(AveragingSettings):
    weighting: Literal["counts", "equal"] = setting("counts", WEIGHTING, source="FedAvg's paper")


METHOD = Method(
    name="fedavg",
    description="FedAvg: the mean of the clients' models, weighted by samples",
    paper="McMahan et al., 2017",
    strategy="hero_flwr.strategies.fedavg:FedAvg",
    client="hero_flwr.clients.fedavg:FedAvgClient",
    settings=FedAvgSettings,
    scored="global",
    needs=["same_model"],
    graphs=["node", "molecule"],
)
