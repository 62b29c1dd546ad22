"""FedKD (Wu et al., 2022) trains a private model and a shared auxiliary model that distil each other.

The distillation is damped while both models are still wrong. The auxiliary model's updates travel as truncated singular
value decompositions.

This file declares the method. Its halves are `strategies/fedkd.py` and `clients/fedkd.py`, and its own mathematics is
in this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.mutual_settings import MutualSettings


class FedKDSettings(MutualSettings):
    detach: bool = setting(
        True,
        "Treat the teaching model and the damping D = CE + CE_a as constants, and count the feature term once. "
        "HtFLlib does none of this.",
        source="the method's formula",
    )
    energy_start: float = setting(
        0.95,
        "T in round 1. A matrix keeps the least rank r with Σ_{j≤r} s_j² > T·Σ s_j²; 1 sends it whole.",
        source="HtFLlib's total.sh",
        gt=0,
        le=1,
    )
    energy_end: float = setting(
        0.98, "The T that is approached linearly over the whole run.", source="HtFLlib's total.sh", gt=0, le=1
    )
    compress: Literal["update", "weights"] = setting(
        "update", "What is factored: the round's change, or the weights as in HtFLlib.", source="the authors' code"
    )

    @property
    def upload(self) -> str:
        """The name of the carrier that clients send."""
        return "update" if self.compress == "update" else "auxiliary"


METHOD = Method(
    name="fedkd",
    description="FedKD: damped mutual distillation of logits and features, with messages compressed by SVD",
    paper="Wu et al., 2022",
    strategy="hero_flwr.strategies.fedkd:FedKD",
    client="hero_flwr.clients.fedkd:FedKDClient",
    settings=FedKDSettings,
    assumptions=Assumptions(personalization=True),
    fidelity="adapted",
    differences="Updates are compressed, as in the authors' code, and a client that missed a round gets the whole "
    "model; `compress=weights` compresses weights, as HtFLlib does. A kernel is factored as one matrix, and a tensor "
    "that factors would not shrink is sent whole; HtFLlib enlarges kernels and zeroes a matrix that needs its full "
    "rank. `kl_per_class=true` and `detach=false` give HtFLlib's loss.",
)
