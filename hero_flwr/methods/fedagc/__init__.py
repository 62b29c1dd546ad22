"""An approximation of FedAGC (Zhang et al., 2025), which reconciles the gradients of old and new data.

Clients replay samples that lie near their class's centroid, and the server averages only within groups of clients whose
updates agree. Only the paper's abstract was available, so the formulas are ours.

This file declares the method. Its halves are `strategies/fedagc.py` and `clients/fedagc.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings


class FedAGCSettings(AveragingSettings):
    agreement: float | None = setting(
        0.0,
        "The least cosine between the updates of two clients that share a group. With null, all use one model.",
        source="our choice",
        ge=-1,
        le=1,
    )
    correct: bool = setting(
        True, "Whether conflicting gradients are reconciled. If not, their mean is used.", source="our ablation"
    )


METHOD = Method(
    name="fedagc",
    description="FedAGC-style: replay with reconciled old and new gradients, and a model for each group of clients",
    paper="Zhang et al., 2025",
    strategy="hero_flwr.strategies.fedagc:FedAGC",
    client="hero_flwr.clients.fedagc:FedAGCClient",
    settings=FedAGCSettings,
    defaults={"train.replay": REPLAY_BUDGET},
    needs=["same_model"],
    assumptions=Assumptions(replay=True, personalization=True),
    fidelity="approximation",
    differences="Only the abstract was available, and no official code. It names replay of samples chosen by "
    "centroids, a multi-objective gradient correction and personalization by groups. Every formula and default here "
    "is ours, so results say nothing about the published method.",
    track="heterogeneous",
)
