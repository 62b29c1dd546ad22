"""The settings that GLFC and LGA share: for the images that clients encode, and the proxy that rebuilds them."""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.families.averaging_settings import WEIGHTING
from hero_flwr.methods.fedavg import FedAvgSettings

CODE = "GLFC's code"


class ProxySettings(FedAvgSettings):
    """What GLFC and LGA share."""

    weighting: Literal["counts", "equal"] = setting("equal", WEIGHTING, source=CODE)
    entropy_rise: float = setting(
        1.2, "The rise in mean entropy that is logged as a new task. It changes no result.", source=CODE, ge=0
    )
    prototype_steps: int = setting(50, "SGD steps on a prototype's pixels, to lower its BCE.", source=CODE, ge=0)
    prototype_lr: float = setting(0.2, "The rate of those steps.", source=CODE, ge=0)
    inversion_steps: int = setting(250, "L-BFGS steps for a gradient, each of up to 20 iterations.", source=CODE, ge=1)
    inversion_lr: float = setting(0.1, "The rate of L-BFGS.", source=CODE, gt=0)
    iterates: int = setting(20, "How many of the last steps' images join the monitor set.", source=CODE, ge=1)
    per_class: int = setting(
        1,
        "The most images that are rebuilt of a class in a stage; 0 rebuilds all.",
        source="our cap on the server's cost (the code rebuilds all)",
        ge=0,
    )
