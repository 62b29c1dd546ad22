"""Federated Orthogonal Training (Bakman et al., 2024) keeps updates orthogonal to the inputs of earlier tasks.

The server holds a basis of each layer's old inputs and removes it from the mean update, so that old inputs keep their
outputs. The bases are built from random sketches that the clients upload.

This file declares the method. Its halves are `strategies/fot.py` and `clients/fot.py`, and its own mathematics is in
this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.fedavg import FedAvgSettings

_CODE = "FOT's code"
_CIFAR = "the official command for CIFAR-100"


class FOTSettings(FedAvgSettings):
    weighting: Literal["counts", "equal"] = setting(
        "equal", "Whether a client's weight in the mean is its number of samples, or 1.", source=_CODE
    )
    threshold: float = setting(
        0.87, "th, the share of a layer's inputs that its basis must cover.", source=_CIFAR, ge=0, lt=1
    )
    threshold_step: float = setting(0.001, "The rise of th after each stage.", source=_CIFAR, ge=0)
    sketch_width: float = setting(
        1.0,
        "A sketch's columns, as a multiple of its layer's input width d.",
        source="the code's value for AlexNet's convolutions; it has 5 for dense layers",
        gt=0,
        le=100,
    )
    sketchers: Literal["last_round", "all"] = setting(
        "last_round", "Whether the last round's participants send sketches, or all clients.", source=_CODE
    )
    project_head: bool = setting(
        True, "Whether the head's update is projected too.", source="the code's single-head MLP"
    )
    freeze_others: bool = setting(
        True,
        "After the first stage, fix what cannot be projected: normalisation, embeddings, recurrence and attention.",
        source="our choice; the code's models have none of these",
    )


METHOD = Method(
    name="fot",
    description="FOT: the server projects each layer's update off the layer's inputs in earlier tasks",
    paper="Bakman et al., 2024",
    strategy="hero_flwr.strategies.fot:FOT",
    client="hero_flwr.clients.fot:FOTClient",
    settings=FOTSettings,
    defaults={"train.lr": 0.01},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(server_information="random sketches of each layer's inputs"),
    fidelity="adapted",
    differences="There is one head, and no task is told at test time. Sketches come from the stage's final global "
    "model, not from local ones. Biases are projected with their weights, and layers that cannot be projected are "
    "fixed after the first stage. A basis that already covers the inputs does not grow.",
    track="incremental",
)
