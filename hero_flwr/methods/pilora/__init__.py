"""PILoRA (Guo et al., 2024) gives a frozen vision transformer a small low-rank adapter (LoRA) for each stage.

Each new adapter is kept orthogonal to the earlier ones. Classes are learned prototypes, which the server weights by
their closeness to the clients' mean features.

This file declares the method. Its halves are `strategies/pilora.py` and `clients/pilora.py`, and its own mathematics is
in this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.adapter_settings import AdapterSettings

_CODE = "the official code"


class PILoRASettings(AdapterSettings):
    rank: int = setting(4, "r, the rank of each stage's factors.", source=_CODE, ge=1, le=1_024)
    merge: Literal["factors", "products"] = setting(
        "factors",
        "How the stages combine: `factors` is (Σ B)(Σ A), and `products` is Σ B·A.",
        source="the official code's merge, which adds factors",
    )
    pull: float = setting(0.001, "λ, the weight of the distance to the own class's prototype.", source=_CODE, ge=0)
    orthogonality: float = setting(0.5, "γ, the weight of Σ |A_i·Aᵀ|₁ over earlier stages.", source=_CODE, ge=0)
    sparsity: float = setting(0.01, "β, the weight of |A|₁.", source=_CODE, ge=0)
    temperature: float = setting(0.2, "τ of the softmax that weights the clients' prototypes.", source=_CODE, gt=0)


METHOD = Method(
    name="pilora",
    description="PILoRA: a LoRA for each stage in a frozen ViT, and prototypes weighted by the clients' class means",
    paper="Guo et al., 2024",
    strategy="hero_flwr.strategies.pilora:PILoRA",
    client="hero_flwr.clients.pilora:PILoRAClient",
    settings=PILoRASettings,
    defaults={"train.optimizer": "adam", "train.lr": 2e-3, "train.weight_decay": 1e-5, "train.schedule": "cosine"},
    scored="global",
    needs=["images", "frozen_vit", "same_model"],
    assumptions=Assumptions(pretrained=True, server_information="each client's mean feature of each class it holds"),
    fidelity="adapted",
    differences="All stages' factors are summed in training and in evaluation; the official code trains with the "
    "current pair alone and scores the first. The loss covers only seen classes, and nothing stops early on test data.",
    track="pretrained",
)
