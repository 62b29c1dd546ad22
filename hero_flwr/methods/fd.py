"""Federated Distillation (Jeong et al., 2018) shares each class's mean logits in place of a model.

The mean over the clients becomes a soft target for the samples of that class, so the clients' models may all differ.

This file declares the method. Its halves are `strategies/fd.py` and `clients/fd.py`.
"""

from hero_flwr.config import Config, setting
from hero_flwr.errors import InputError
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import PlainMeanSettings


class FDSettings(PlainMeanSettings):
    lam: float = setting(
        1.0,
        "λ in CE + λ·CE(softmax(t_y), z), where t_y is the global row of the label.",
        source="HtFLlib's total.sh",
        ge=0,
    )
    leave_one_out: bool = setting(
        False, "Send each client the mean over the other clients, not one table for all.", source="HtFLlib's code"
    )


def _check(config: Config, settings: FDSettings) -> None:
    if settings.leave_one_out and settings.weighting == "counts":
        raise InputError("method.leave_one_out takes a plain mean of the other clients. Set method.weighting=equal.")


METHOD = Method(
    name="fd",
    description="Federated Distillation: each class's mean logits become its soft target",
    paper="Jeong et al., 2018",
    strategy="hero_flwr.strategies.fd:FD",
    client="hero_flwr.clients.fd:FDClient",
    settings=FDSettings,
    check=_check,
    graphs=["node"],
    assumptions=Assumptions(personalization=True, server_information="each client's classes and mean logits"),
    fidelity="adapted",
    differences="The target is a softmax, as in HtFLlib from April 2024 to November 2025. It has since used raw "
    "logits, a loss with no lower bound. A class that no participant holds keeps its last row, and a row covers "
    "only the classes that its senders had seen.",
)
