"""FedL2G (Zhang et al., 2024) learns a guiding vector for each class, toward which clients pull their outputs.

The guides are trained so that one guided step lowers a client's loss on samples that it has held out. FedL2G-f guides
the features, and FedL2G-l guides the logits.

This file declares the method. Its halves are `strategies/fedl2g.py` and `clients/fedl2g.py`, and its own mathematics is
in this folder.
"""

from typing import Any, Literal

from pydantic import model_validator

from hero_flwr.config import Config, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import PlainMeanSettings

LOGIT_SERVER_LR = 0.1


class FedL2GSettings(PlainMeanSettings):
    guide: Literal["features", "logits"] = setting(
        "features", "The output g that is guided: FedL2G-f or FedL2G-l.", source="our choice"
    )
    lam: float = setting(1.0, "λ in CE + λ·MSE(g(x), V_y).", source="HtFLlib's code", ge=0)
    server_lr: float = setting(
        100.0,
        f"η_s in V ← V − η_s·gradient. With `guide=logits` the default is {LOGIT_SERVER_LR}.",
        source="the authors' run script (HtFLlib's command line defaults to 0.01)",
        ge=0,
    )
    warmup_rounds: int = setting(
        50, "The run's first rounds, in which the guides learn and the models do not.", source="HtFLlib's code", ge=0
    )
    clip: float = setting(
        100.0, "The largest gradient norm of a client's model, and of the guides.", source="HtFLlib's code", gt=0
    )

    @model_validator(mode="before")
    @classmethod
    def _rate_of_the_variant(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("guide") == "logits":
            return {"server_lr": LOGIT_SERVER_LR} | values
        return values


def outlasts_warmup(config: Config, settings: FedL2GSettings) -> None:
    if config.stream.rounds <= settings.warmup_rounds:
        raise InputError(
            f"fedl2g trains no model in its {settings.warmup_rounds} warm-up rounds, so with stream.rounds="
            f"{config.stream.rounds} the first task would never be learned. "
            "Raise stream.rounds, or lower method.warmup_rounds."
        )


METHOD = Method(
    name="fedl2g",
    description="FedL2G: class-wise guides for features or logits, learned so that following them helps each client",
    paper="Zhang et al., 2024",
    strategy="hero_flwr.strategies.fedl2g:FedL2G",
    client="hero_flwr.clients.fedl2g:FedL2GClient",
    settings=FedL2GSettings,
    check=outlasts_warmup,
    assumptions=Assumptions(
        personalization=True, server_information="the classes in one batch of each client, and a gradient for each"
    ),
    fidelity="adapted",
    differences="The server's rates are the authors'. The quiz is a seeded draw from the current task, not the first "
    "samples. A client with under two batches trains and sends no row; HtFLlib fails on it. A guide is not trained "
    "on until it has been updated once. Rounds of the warm-up are evaluated like any other.",
)
