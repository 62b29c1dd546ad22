"""FedCIL (Qi et al., 2023) makes the model the discriminator of a GAN, whose generator replays old classes.

The server consolidates the mean of the clients' GANs on generated images, and each client keeps its predictions
consistent with the global generator.

This file declares the method. Its halves are `strategies/fedcil.py` and `clients/fedcil.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.data_free_settings import CODE
from hero_flwr.methods.fedavg import FedAvgSettings

CIFAR = f"{CODE} for CIFAR-10"


class FedCILSettings(FedAvgSettings):
    new_weight: float = setting(
        0.5, "r in D's loss r·L(real) + (1 − r)·L(replayed) + L(fake).", source=CODE, ge=0, le=1
    )
    consistency: float = setting(
        1.0,
        "The weight of c1 + c2 + c3, which tie a client's predictions to the global generator.",
        source="our choice: the official code computes the three terms and multiplies them by 0",
        ge=0,
    )
    server_steps: int = setting(100, "The server's steps of consolidation in a round.", source=CODE, ge=0)
    server_lr: float = setting(2e-4, "Adam's rate for both networks on the server.", source=CIFAR, gt=0)
    generator_lr: float = setting(2e-4, "Adam's rate for a client's generator.", source=CIFAR, gt=0)
    synthetic_batch: int = setting(32, "Images in each generated batch.", source=CODE, ge=2, le=65_536)
    generator_width: int = setting(
        48, "The channels that the generator's last layer reads.", source=CIFAR, ge=1, le=512
    )
    noise_dim: int = setting(100, "The generator's inputs beside the one-hot label.", source=CIFAR, ge=1, le=65_536)


METHOD = Method(
    name="fedcil",
    description="FedCIL: the model is part of a GAN that replays old classes, and the server consolidates its mean",
    paper="Qi et al., 2023",
    strategy="hero_flwr.strategies.fedcil:FedCIL",
    client="hero_flwr.clients.fedcil:FedCILClient",
    settings=FedCILSettings,
    defaults={"train.optimizer": "adam", "train.lr": 2e-4, "train.batch_size": 32},
    scored="global",
    needs=["same_model", "images"],
    assumptions=Assumptions(
        generator=True, server_information="a generator of each client's images, its labels, and the inputs' range"
    ),
    fidelity="adapted",
    differences="The consistency terms are on, where the official code multiplies them by 0. The discriminator is the "
    "run's model with a second head, and the global one is scored. One batch of fakes serves a step. BatchNorm's "
    "statistics are averaged, and the server leaves the discriminator's as they are. Adam starts afresh in every "
    "round, and clients train for train.epochs, not for 400 steps.",
    track="incremental",
)
