"""FedL2P (Lee et al., 2023) has the clients learn together how each should fine-tune the global model.

Two small shared networks, the meta-nets, read statistics of a client's activations. One sets how far each BatchNorm
layer uses the client's own statistics, and the other sets a learning rate for each tensor.

This file declares the method. Its halves are `strategies/fedl2p.py` and `clients/fedl2p.py`, and its own mathematics is
in this folder.
"""

import math
from typing import Literal

from hero_flwr.config import Config, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

_CODE = "the official code for CIFAR-10"


class FedL2PSettings(AveragingSettings):
    meta_share: float = setting(
        0.25,
        "The share of a stage's rounds, rounded up, in which the meta-nets learn and the model is fixed.",
        source="our choice; the official code starts from a trained model",
        ge=0,
        lt=1,
    )
    inner_epochs: int = setting(15, "The epochs of each fine-tuning.", source=_CODE, ge=1)
    outer_epochs: int = setting(
        3, "Passes over the held samples in a meta round. Each batch costs one fine-tuning.", source=_CODE, ge=1
    )
    validation_share: float = setting(
        0.2, "The share of a client's training samples that a meta round holds back.", source=_CODE, gt=0, lt=1
    )
    base_lr: float = setting(1e-3, "The first value of each tensor's base rate of fine-tuning.", source=_CODE, ge=0)
    meta_lr: float = setting(1e-3, "The rate at which the two networks learn.", source=_CODE, ge=0)
    base_meta_lr: float = setting(1e-4, "The rate at which the base rates learn.", source=_CODE, ge=0)
    hypergradient: Literal["implicit", "direct"] = setting(
        "implicit",
        "By implicit differentiation, or by differentiating the validation loss through the last step.",
        source=_CODE,
    )

    def meta_rounds(self, rounds: int) -> int:
        return math.ceil(round(self.meta_share * rounds, 9))


def _leaves_a_base_round(config: Config, settings: FedL2PSettings) -> None:
    if settings.meta_rounds(config.stream.rounds) >= config.stream.rounds:
        raise InputError(
            f"With stream.rounds={config.stream.rounds} and method.meta_share={settings.meta_share}, every round of "
            "fedl2p is a meta round, so the model would never train. Raise stream.rounds, or lower method.meta_share."
        )


METHOD = Method(
    name="fedl2p",
    description="FedL2P: shared networks learn each client's BatchNorm mixtures and rates of fine-tuning",
    paper="Lee et al., 2023",
    strategy="hero_flwr.strategies.fedl2p:FedL2P",
    client="hero_flwr.clients.fedl2p:FedL2PClient",
    settings=FedL2PSettings,
    needs=["same_model"],
    check=_leaves_a_base_round,
    assumptions=Assumptions(personalization=True, server_information="each client's update of the meta-nets"),
    fidelity="adapted",
    differences="The official code starts from a trained model; here each stage's first rounds train it by FedAvg. "
    "A client's running statistics start at its measured ones, not at 0 and 1. Base rates cannot fall below 0. "
    "The clip after a loss above 100 also guards the fine-tuning that is scored.",
    track="personalized",
)
