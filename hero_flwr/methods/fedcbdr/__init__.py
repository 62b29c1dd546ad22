"""FedCBDR (Qi et al., 2025) chooses the samples to replay across the whole federation.

Samples are drawn by their leverage scores, which the server and the clients compute together from masked features. The
loss gives old and new classes their own temperatures and weights.

This file declares the method. Its halves are `strategies/fedcbdr.py` and `clients/fedcbdr.py`, and its own mathematics
is in this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.config.base import added_setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

SECRET = "HERO_SITES_SECRET"
"""An environment variable that all sites share and the server lacks. It keys the mask Q."""
_STUDY = "the paper's sensitivity study"


class FedCBDRSettings(AveragingSettings):
    per_stage: int | None = setting(
        None,
        "B, the samples that the federation keeps of a stage. Default: train.replay·K/T.",
        source="the shared replay budget; 250·20/10 is the paper's 500 for CIFAR-100",
        ge=0,
    )
    loss: Literal["paper", "code"] = added_setting(
        "paper",
        "`code` divides a sample's logits by its group's τ again, and takes one mean over the batch, weighted by ω.",
        source="the paper's equation 7",
    )
    tau_old: float = setting(0.9, "τ_old, which divides the logits of earlier classes.", source=_STUDY, gt=0)
    tau_new: float = setting(1.1, "τ_new, which divides the other logits.", source=_STUDY, gt=0)
    weight_old: float = setting(1.1, "ω_old, on the mean loss of earlier classes' samples.", source=_STUDY, ge=0)
    weight_new: float = setting(0.9, "ω_new, on the mean loss of the other samples.", source=_STUDY, ge=0)


METHOD = Method(
    name="fedcbdr",
    description="FedCBDR: replay chosen across the federation by leverage scores, with temperature scaling",
    paper="Qi et al., 2025",
    strategy="hero_flwr.strategies.fedcbdr:FedCBDR",
    client="hero_flwr.clients.fedcbdr:FedCBDRClient",
    settings=FedCBDRSettings,
    defaults={"train.replay": REPLAY_BUDGET, "train.lr": 0.01, "train.weight_decay": 1e-5},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(replay=True, server_information="masked features and a score of every sample"),
    fidelity="adapted",
    differences="It follows the paper's global SVD, not the code's per-client draw. The SVD is thin and truncated, "
    "clients undo their row mask before scoring, and distinct samples are drawn. The loss, its constants and the "
    "optimizer are the paper's; method.loss=code gives the code's form. Clients are weighted by samples, where the "
    "code takes a plain mean.",
)
