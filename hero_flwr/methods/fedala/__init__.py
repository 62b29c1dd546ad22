"""FedALA (Zhang et al., 2023) lets each client learn how much of the global model's top layers to take.

This adaptive local aggregation blends the client's own weights with the global ones, entry by entry, before training.

This file declares the method. Its halves are `strategies/fedala.py` and `clients/fedala.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.fedavg import FedAvgSettings

_CODE = "the official code"


class FedALASettings(FedAvgSettings):
    eta: float = setting(1.0, "η in W ← clip(W − η·∂CE/∂t·(g − u), 0, 1).", source=_CODE, ge=0)
    sample_share: float = setting(0.8, "s, the share of the samples that W is learned on.", source=_CODE, gt=0, le=1)
    depth: int = setting(
        0,
        "How many of the extractor's last layers with parameters are blended, besides the head.",
        source="the official code, whose two tensors are the head",
        ge=0,
    )
    window: int = setting(10, "The passes whose losses decide when the first blend ends.", source=_CODE, ge=1)
    threshold: float = setting(0.1, "It ends once their standard deviation is below this.", source=_CODE, ge=0)
    max_passes: int = setting(
        50, "It ends after this many passes in any case.", source="our choice; the official loop has no limit", ge=1
    )


METHOD = Method(
    name="fedala",
    description="FedALA: each client learns, entry by entry, how much of the global head to take",
    paper="Zhang et al., 2023",
    strategy="hero_flwr.strategies.fedala:FedALA",
    client="hero_flwr.clients.fedala:FedALAClient",
    settings=FedALASettings,
    needs=["same_model"],
    assumptions=Assumptions(personalization=True),
    fidelity="adapted",
    differences="A client blends when it takes part and, on a copy, when it is scored; the official server makes "
    "every client blend in every round. The first blend has a limit on its passes. The blend is learned in "
    "evaluation mode on a random subset, not a contiguous slice. BatchNorm's statistics are averaged, as in FedAvg.",
    track="personalized",
)
