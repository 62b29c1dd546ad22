"""FedProto (Tan et al., 2022) shares each class's mean feature vector, its prototype, in place of a model.

The global prototypes attract each client's features, and the nearest one gives the prediction.

This file declares the method. Its halves are `strategies/fedproto.py` and `clients/fedproto.py`.
"""

from typing import Literal

from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Assumptions, Method


class FedProtoSettings(Settings):
    lam: float = setting(
        10.0,
        "λ in CE + λ/(B·K)·Σ‖f(x) − P_y‖², for a batch of B and K features.",
        source="HtFLlib's total.sh (its command line defaults to 1)",
        ge=0,
    )
    weighting: Literal["equal", "counts"] = setting(
        "equal", "How clients' prototypes are averaged; `counts` reveals class counts.", source="HtFLlib's code"
    )


METHOD = Method(
    name="fedproto",
    description="FedProto: features are pulled toward shared class means, which also classify",
    paper="Tan et al., 2022",
    strategy="hero_flwr.strategies.fedproto:FedProto",
    client="hero_flwr.clients.fedproto:FedProtoClient",
    settings=FedProtoSettings,
    needs=["same_features"],
    graphs=["node"],
    assumptions=Assumptions(personalization=True, server_information="each client's classes and mean features"),
    fidelity="adapted",
    differences="A class that no participant holds keeps its last prototype; HtFLlib drops it. "
    "The head predicts while no seen class has a prototype.",
)
