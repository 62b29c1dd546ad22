"""FedMRL (Yi et al., 2024) fuses the features of a private model with those of a small shared model.

The private head reads the whole fused vector and the shared head reads only its start, so the two representations are
nested like Matryoshka dolls.

This file declares the method. Its halves are `strategies/fedmrl.py` and `clients/fedmrl.py`, and its own mathematics is
in this folder.
"""

from typing import Literal

from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Assumptions, Method


class FedMRLSettings(Settings):
    auxiliary_dim: int = setting(
        128,
        "d in CE(h(r), y) + CE(h_a(r[:d]), y): the auxiliary model's feature width, at most the private one's.",
        source="HtFLlib's total.sh",
        ge=1,
    )
    weighting: Literal["equal", "counts"] = setting(
        "equal", "How the auxiliary models are averaged; `counts` weights them by samples.", source="HtFLlib's code"
    )


METHOD = Method(
    name="fedmrl",
    description="FedMRL: private and shared features are fused, and two heads read nested parts of the result",
    paper="Yi et al., 2024",
    strategy="hero_flwr.strategies.fedmrl:FedMRL",
    client="hero_flwr.clients.fedmrl:FedMRLClient",
    settings=FedMRLSettings,
    assumptions=Assumptions(personalization=True),
    fidelity="adapted",
    differences="Each client keeps its trained projector, as in the authors' code; HtFLlib discards it every round. "
    "The auxiliary model's BatchNorm statistics are averaged, since it is evaluated, and its head is always one "
    "linear layer; HtFLlib's fails in the HtC groups.",
)
