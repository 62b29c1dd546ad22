"""O-FCL (Serra and Buettner, 2025) is online learning, in which samples arrive in small batches and are seen once.

A class-balanced memory keeps the samples whose logits vary least under perturbation. Both the server and the clients
smooth the models that they exchange.

This file declares the method. Its halves are `strategies/ofcl.py` and `clients/ofcl.py`, and its own mathematics is in
this folder.
"""

from typing import Literal

from hero_flwr.config import Config, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

_CODE = "the official code"


class OFCLSettings(AveragingSettings):
    steps: int = setting(3, "The steps on each new batch. `train.epochs` has no effect.", source=_CODE, ge=1, le=1000)
    selection: Literal["bregman", "random"] = setting(
        "bregman", "Which samples of a full class stay: those of least Bregman information, or any.", source=_CODE
    )
    views: int = setting(5, "P, the noisy views of a sample that is no image.", source=_CODE, ge=2, le=100)
    noise: float = setting(0.1, "The standard deviation of their Gaussian noise.", source=_CODE, gt=0)


def _check(config: Config, settings: OFCLSettings) -> None:
    if config.train.pretrain_epochs:
        raise InputError("ofcl sees each sample once, and pretraining would repeat them. Set train.pretrain_epochs=0.")


METHOD = Method(
    name="ofcl",
    description="O-FCL: one pass over a stream, with a memory of the least uncertain samples and smoothed exchanges",
    paper="Serra and Buettner, 2025",
    strategy="hero_flwr.strategies.ofcl:OFCL",
    client="hero_flwr.clients.ofcl:OFCLClient",
    settings=OFCLSettings,
    defaults={"train.replay": REPLAY_BUDGET, "train.lr": 0.1, "train.batch_size": 10},
    needs=["same_model"],
    check=_check,
    assumptions=Assumptions(replay=True, personalization=True, server_information="each client's current classes"),
    fidelity="adapted",
    differences="The participation trace replaces the burn-in and the exchange interval, and a client blends at its "
    "next message. The server smooths once, averages BatchNorm's statistics, and accepts a lone participant. "
    "Uncertainty is scored in evaluation mode over the seen classes. Text is perturbed in its features.",
    track="online",
)
