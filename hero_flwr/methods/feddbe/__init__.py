"""FedDBE (Zhang et al., 2023) is FedAvg with a private offset on each client's features.

The offset absorbs the client's bias, while a penalty keeps the mean of the shared features the same on all clients.

This file declares the method. Its halves are `strategies/feddbe.py` and `clients/feddbe.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

OFFICIAL = "the official script for Fashion-MNIST"


class FedDBESettings(AveragingSettings):
    kappa: float = setting(50.0, "κ in CE + κ·‖r − z_g‖²/2d, the pull to the agreed mean z_g.", source=OFFICIAL, ge=0)
    momentum: float = setting(
        1.0, "μ in the running feature mean r ← (1 − μ)·r + μ·(the batch's mean).", source=OFFICIAL, gt=0, le=1
    )


METHOD = Method(
    name="feddbe",
    description="FedDBE: FedAvg with a private offset on the features, whose mean is pulled to an agreed one",
    paper="Zhang et al., 2023",
    strategy="hero_flwr.strategies.feddbe:FedDBE",
    client="hero_flwr.clients.feddbe:FedDBEClient",
    settings=FedDBESettings,
    scored="personal",
    needs=["same_model"],
    assumptions=Assumptions(personalization=True, server_information="one feature mean of each client in the warm-up"),
    fidelity="adapted",
    differences="Only the first round's participants warm up, on their first task, where the official code asks every "
    "client. The offset carries over from task to task.",
    track="domain",
)
