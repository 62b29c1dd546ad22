"""FedAS (Yang, Huang and Ye, 2024) shares the feature extractor and keeps each client's head private.

A client aligns the global extractor with its previous one, so that its head still fits. The server weights each client
by the trace of its Fisher information.

This file declares the method. Its halves are `strategies/fedas.py` and `clients/fedas.py`, and its own mathematics is
in this folder.
"""

from typing import Literal

from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Assumptions, Method

_CODE = "the official code"


class FedASSettings(Settings):
    alignment_epochs: int = setting(1, "The epochs of alignment; 0 turns it off.", source=_CODE, ge=0)
    alignment_lr: float = setting(0.01, "The alignment's rate of plain SGD.", source=_CODE, ge=0)
    alignment_batch: int = setting(16, "Samples in a step of the alignment.", source=_CODE, ge=1)
    weighting: Literal["fisher", "counts", "equal"] = setting(
        "fisher",
        "Whether a client's weight in the mean is its Fisher trace, its number of samples, or 1.",
        source=_CODE,
    )


METHOD = Method(
    name="fedas",
    description="FedAS: private heads on a shared extractor, aligned on arrival and averaged by Fisher trace",
    paper="Yang, Huang and Ye, 2024",
    strategy="hero_flwr.strategies.fedas:FedAS",
    client="hero_flwr.clients.fedas:FedASClient",
    settings=FedASSettings,
    needs=["same_model"],
    assumptions=Assumptions(personalization=True, server_information="the size of each client's gradients"),
    fidelity="adapted",
    differences="Each client aligns its own copy; the official clients align the server's model in place, one after "
    "another. There is no alignment on first contact. It runs in training mode, and BatchNorm's statistics are "
    "averaged with the extractor. Heads are not sent, since no official client reads their average.",
    track="personalized",
)
