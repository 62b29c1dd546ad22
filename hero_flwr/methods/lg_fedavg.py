"""LG-FedAvg (Liang et al., 2020) keeps each client's feature extractor private, and averages only the head.

This file declares the method. Its halves are `strategies/lg_fedavg.py` and `clients/lg_fedavg.py`.
"""

from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

METHOD = Method(
    name="lg_fedavg",
    description="LG-FedAvg: private extractors under one averaged head",
    paper="Liang et al., 2020",
    strategy="hero_flwr.strategies.lg_fedavg:LGFedAvg",
    client="hero_flwr.clients.lg_fedavg:LGFedAvgClient",
    settings=AveragingSettings,
    needs=["same_features", "same_head"],
    graphs=["node", "molecule"],
    assumptions=Assumptions(personalization=True),
    differences="As in HtFLlib, only the head is shared and there is no FedAvg warm-up, "
    "which mixed architectures rule out. Heads are weighted by samples, as there; `weighting=equal` gives the "
    "plain mean of the authors' code.",
)
