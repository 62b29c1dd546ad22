"""FedWeIT (Yoon et al., 2021) splits each weight matrix into a shared base and sparse parts for each task.

Only the base is averaged. The server passes the parts of finished tasks on to other clients, which learn how much of
each to use.

This file declares the method. Its halves are `strategies/fedweit.py` and `clients/fedweit.py`, and its own mathematics
is in this folder.
"""

from typing import Literal

from hero_flwr.config import Config, setting
from hero_flwr.config.base import added_setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import PlainMeanSettings

_CODE = "the official code"


class FedWeITSettings(PlainMeanSettings):
    l1: float = setting(
        1e-3, "λ₁, the L1 penalty on additions. Entries within ±λ₁ neither travel nor predict.", source=_CODE, ge=0
    )
    drift: float = setting(100.0, "λ₂, the penalty on the drift of earlier tasks' weights.", source=_CODE, ge=0)
    mask_l1: float = setting(0.0, "λ_m, the L1 penalty on the mask's logits.", source=_CODE, ge=0)
    decay: float = setting(
        1e-4, "The L2 penalty on the task's addition and mask, and in the first task on the base.", source=_CODE, ge=0
    )
    withheld: float = setting(0.3, "The share of a layer's units that an upload leaves out.", source=_CODE, ge=0, lt=1)
    foreign: int = setting(5, "J, the other clients' additions that a task mixes in.", source=_CODE, ge=0, le=100)
    gate: Literal["learned", "constant"] = added_setting(
        "learned",
        "Whether the gate σ(m) learns from the data, or is a constant within each round, as in the official code.",
        source="the official code's formula",
    )
    retroactive: bool = setting(
        True,
        "Whether earlier tasks' additions keep learning, to absorb the base's drift.",
        source="a branch of the official code, which it turns off",
    )


def _check(config: Config, settings: FedWeITSettings) -> None:
    if config.train.optimizer == "sgd" and config.stream.tasks != 1 and config.train.lr * settings.drift >= 1:
        raise InputError(
            f"fedweit's drift penalty is unstable under SGD at train.lr={config.train.lr:g} and "
            f"method.drift={settings.drift:g}. Set train.optimizer=adam, or bring their product below 1."
        )


METHOD = Method(
    name="fedweit",
    description="FedWeIT: a shared base that each task gates, sparse task additions, and a mixture of foreign ones",
    paper="Yoon et al., 2021",
    strategy="hero_flwr.strategies.fedweit:FedWeIT",
    client="hero_flwr.clients.fedweit:FedWeITClient",
    settings=FedWeITSettings,
    defaults={"train.optimizer": "adam", "train.lr": 1e-3 / 3, "train.batch_size": 100},
    needs=["same_model"],
    check=_check,
    assumptions=Assumptions(
        personalization=True, server_information="some clients' task additions, which it passes on to other clients"
    ),
    fidelity="adapted",
    differences="Prediction has no task id: it takes the highest logit of all tasks' networks. Earlier additions "
    "keep learning. The gate learns from the data, which the code's does not; method.gate=constant follows the code. "
    "An upload has one more unit of each layer. "
    "Only participants train, and the foreign additions come from a seeded draw of other clients. "
    "Normalisation layers are local and per task. Adam starts afresh in every round, and its rate has no plateau rule.",
    track="heterogeneous",
)
