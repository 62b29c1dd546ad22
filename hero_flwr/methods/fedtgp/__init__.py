"""FedTGP (Zhang et al., 2024) is FedProto with trainable global prototypes.

The server does not average the clients' class means. It trains prototypes that lie near the means of their own class
and a margin away from the others.

This file declares the method. Its halves are `strategies/fedtgp.py` and `clients/fedtgp.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings


class FedTGPSettings(PrototypeTrainingSettings):
    lam: float = setting(
        10.0, "λ in CE + λ/(B·K)·Σ‖f(x) − P_y‖², for a batch of B and K features.", source="HtFLlib's total.sh", ge=0
    )
    margin_cap: float = setting(
        100.0,
        "τ in the margin δ = min(τ, the largest distance from a class mean to its nearest neighbour).",
        source="HtFLlib's total.sh",
        ge=0,
    )
    server_epochs: int = setting(
        100, "The server's passes over the prototypes in a round.", source="HtFLlib's total.sh", ge=1
    )


METHOD = Method(
    name="fedtgp",
    description="FedTGP: FedProto with global prototypes that the server trains to lie a margin apart",
    paper="Zhang et al., 2024",
    strategy="hero_flwr.strategies.fedtgp:FedTGP",
    client="hero_flwr.clients.fedtgp:FedTGPClient",
    settings=FedTGPSettings,
    needs=["same_features"],
    assumptions=Assumptions(personalization=True, server_information="each client's classes and mean features"),
    fidelity="adapted",
    differences="Class means come from the trained model and every sample; HtFLlib's lag a round. Only classes that "
    "have been uploaded get a prototype. A round with one class reuses the last margin, where HtFLlib takes the cap. "
    "Distances have a floor, without which their gradient can be NaN.",
)
