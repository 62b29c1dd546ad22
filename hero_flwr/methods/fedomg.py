"""FedOMG (Nguyen et al., 2025) matches the clients' gradients on the server.

Among the steps near the mean update, the server takes the one that agrees best with the client that it serves worst.

This file declares the method. Its halves are `strategies/fedomg.py` and `clients/fedomg.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import PlainMeanSettings

OFFICIAL = "the official code's default"


class FedOMGSettings(PlainMeanSettings):
    kappa: float = setting(
        0.25, "κ, how far the server's step may lie from the mean update, in that mean's length.", source=OFFICIAL, ge=0
    )
    server_lr: float = setting(1.0, "η, the factor on the server's step.", source=OFFICIAL, gt=0)
    solver_steps: int = setting(25, "The SGD steps that find the clients' shares.", source=OFFICIAL, ge=0, le=10_000)
    solver_lr: float = setting(25.0, "Their rate, which halves every 30 steps.", source=OFFICIAL, gt=0)
    solver_momentum: float = setting(0.5, "Their momentum.", source="the official README's commands", ge=0, lt=1)


METHOD = Method(
    name="fedomg",
    description="FedOMG: the server tilts the mean update toward the client that it serves worst",
    paper="Nguyen et al., 2025",
    strategy="hero_flwr.strategies.fedomg:FedOMG",
    client="hero_flwr.clients.fedomg:FedOMGClient",
    settings=FedOMGSettings,
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(server_information="each client's own update, so a secure sum is not enough"),
    differences="BatchNorm's statistics are averaged by samples; the official server never updates them. The solver's "
    "rate is not doubled for exactly 50 participants.",
    track="domain",
)
