from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.fedavg import FedAvgSettings

CODE = "GLFC's code"


class ProxySettings(FedAvgSettings):
    """What GLFC and LGA share."""

    weighting: Literal["counts", "equal"] = setting(
        "equal", "Whether a client's weight in the mean is its number of samples, or 1.", source=CODE
    )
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


class GLFCSettings(ProxySettings):
    mix: float = setting(0.5, "a in (1 − a)·L_GC + a·L_RD, once there is a teacher.", source=CODE, ge=0, le=1)


DEFAULTS = {
    "train.lr": 2.0,
    "train.batch_size": 128,
    "train.weight_decay": 1e-5,
    "train.schedule": "step",
    "train.replay": REPLAY_BUDGET,
}

METHOD = Method(
    name="glfc",
    description="GLFC: replay with balanced gradients, and a teacher chosen on images rebuilt from clients' gradients",
    paper="Dong et al., 2022",
    strategy="hero_flwr.strategies.glfc:GLFC",
    client="hero_flwr.clients.glfc:GLFCClient",
    settings=GLFCSettings,
    defaults=DEFAULTS,
    scored="global",
    needs=["same_model", "images"],
    assumptions=Assumptions(replay=True, server_information="each client's classes, and a rebuilt image of each"),
    fidelity="adapted",
    differences="The stage marks a new task; the entropy test is only logged. Old and new classes follow the client's "
    "own order, and the teacher covers only old classes that it was trained on. The monitor set grows within a stage, "
    "by one image a class unless method.per_class is raised, and its best score is reset between stages. Images over "
    "32 pixels a side are averaged down for the encoder. The memory is the shared budget, and holds no sample twice. "
    "A decay of the rate lasts to the stage's end.",
)
