"""An approximation of pFedMxF (Zhang et al., 2025), which adapts a frozen vision transformer in the frequency domain.

Each client has frequencies of its own in each stage, so the server can combine updates without averaging them. Neither
the paper nor its code was available, so the formulas are ours.

This file declares the method. Its halves are `strategies/pfedmxf.py` and `clients/pfedmxf.py`, and its own mathematics
is in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.adapter_settings import AdapterSettings


class PFedMxFSettings(AdapterSettings):
    adapter_lr: float = setting(
        1e-3, "The coefficients' learning rate; `train.lr` is that of the head.", source="our choice", ge=0
    )
    frequencies: int = setting(
        256, "n, the coefficients that a client owns in each stage and adapted matrix.", source="our choice", ge=1
    )
    scale: float = setting(16.0, "The factor from cosines to logits.", source="our choice", gt=0)


METHOD = Method(
    name="pfedmxf",
    description="pFedMxF-style: each client and stage adapts a frozen ViT at frequencies of its own",
    paper="Zhang et al., 2025",
    strategy="hero_flwr.strategies.pfedmxf:PFedMxF",
    client="hero_flwr.clients.pfedmxf:PFedMxFClient",
    settings=PFedMxFSettings,
    defaults={"train.optimizer": "adam", "train.lr": 1e-3, "train.weight_decay": 1e-5},
    scored="global",
    needs=["images", "frozen_vit", "same_model"],
    assumptions=Assumptions(pretrained=True, server_information="each client's class counts"),
    fidelity="approximation",
    differences="Neither the paper nor official code was available. Only aggregation in the frequency domain is the "
    "authors' idea; the transform, the slots, the head and all values are ours, and the model is not personalized.",
    track="pretrained",
)
