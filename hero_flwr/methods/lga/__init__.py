"""LGA (Dong et al., 2023) is the journal version of GLFC, whose declaration it extends.

Its sample weights are softened, normalised within each task, and applied to the distillation too. Its proxy server
scores candidate teachers on noisy copies of the features of the rebuilt images.

This file declares the method. Its halves are `strategies/lga.py` and `clients/lga.py`, and its own mathematics is in
this folder.
"""

from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from hero_flwr.config import setting
from hero_flwr.config.base import added_setting
from hero_flwr.methods import glfc
from hero_flwr.methods.base import Assumptions
from hero_flwr.methods.families.proxy_settings import ProxySettings

CODE = "LGA's code"


class LGASettings(ProxySettings):
    lam: float = setting(1.0, "λ in λ·(L_CB + L_SD), once there is a teacher.", source=CODE, gt=0)
    groups: Literal["disjoint", "cumulative"] = added_setting(
        "disjoint",
        "Whether an old task's group of weights holds that task alone, or all earlier ones too, as in LGA's code.",
        source="our choice, so that every task weighs 1 on average",
    )
    min_weight: float = setting(0.5, "The lower clip of a sample's weight.", source=CODE, ge=0)
    max_weight: float = setting(5.0, "The upper clip of a sample's weight.", source=CODE, gt=0)
    unscored: float = setting(
        0.6, "The share of a stage's rounds, from its start, that cannot give the teacher.", source=CODE, ge=0, lt=1
    )
    radius: float = setting(0.15, "r in ε = r·v_c ⊙ n, until it is measured after the first stage.", source=CODE, ge=0)
    copies: int = setting(5, "Noisy copies of each monitor feature.", source=CODE, ge=1, le=1000)
    noise_bound: float = setting(0.1, "b in ‖ε‖² ≤ b·Σ v_c.", source=CODE, ge=0)

    @model_validator(mode="after")
    def _clips_are_in_order(self) -> Self:
        if self.min_weight > self.max_weight:
            raise ValueError("method.min_weight is above method.max_weight. Lower the one or raise the other")
        return self


METHOD = replace(
    glfc.METHOD,
    name="lga",
    description="LGA: GLFC with softened weights for each task, and a teacher chosen on noisy copies of features",
    paper="Dong et al., 2023",
    strategy="hero_flwr.strategies.lga:LGA",
    client="hero_flwr.clients.lga:LGAClient",
    settings=LGASettings,
    assumptions=Assumptions(
        replay=True, server_information="each client's classes, a rebuilt image of each, and its features' spread"
    ),
    differences=f"{glfc.METHOD.differences} Weights are normalised within each of the client's own tasks. The "
    "code's groups overlap, so that older exemplars weigh more, and method.groups=cumulative follows it. The radius "
    "comes from two numbers that each client uploads, not from training data on the server. "
    "Noise is redrawn a bounded number of times.",
)
