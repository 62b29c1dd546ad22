"""TARGET (Zhang et al., 2023) keeps old classes by distillation on synthetic images, and stores no real sample.

After each stage, the server inverts the global model into a pool of unlabelled images. Clients learn new classes from
real data, and match the old model's outputs on the pool.

This file declares the method. Its halves are `strategies/target.py` and `clients/target.py`, and its own mathematics is
in this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.data_free_settings import CODE, PoolSettings


class TargetSettings(PoolSettings):
    alpha: float = setting(25.0, "α in the client's loss CE(z_N(x), y) + α·L_KD.", source=CODE, ge=0)
    pool_size: int = setting(8000, "The newest synthetic images that are sent to clients.", source=CODE, ge=1)
    synthesis_rounds: int = setting(
        40,
        "Batches that are synthesised after a stage.",
        source="our choice: the official code's 10 end before its warm-up does, and do not fill its pool",
        ge=1,
    )
    warmup: int = setting(20, "The first rounds of synthesis, which have no student.", source=CODE, ge=0)
    synthesis_steps: int = setting(10, "Steps of the noise and the generator's copy in a round.", source=CODE, ge=1)
    noise_lr: float = setting(0.01, "Adam's rate for the noise.", source=CODE, ge=0)
    meta: Literal["maml", "reptile"] = setting(
        "maml",
        "Whether the generator's step follows the sum of its copy's gradients, or the copy's change.",
        source=f"{CODE} for CIFAR-100 (reptile for TinyImageNet)",
    )
    w_bn: float = setting(10.0, "The weight of L_BN = Σ_layers ‖μ̂ − μ‖ + ‖v̂ − v‖.", source=CODE, ge=0)
    student_steps: int = setting(400, "The student's steps in a round.", source=CODE, ge=1)
    student_lr: float = setting(0.2, "The student's first rate, for SGD with momentum 0.9.", source=CODE, gt=0)


METHOD = Method(
    name="target",
    description="TARGET: clients distil the last global model on images that the server has drawn out of it",
    paper="Zhang et al., 2023",
    strategy="hero_flwr.strategies.target:Target",
    client="hero_flwr.clients.target:TargetClient",
    settings=TargetSettings,
    defaults={"train.lr": 0.01, "train.momentum": 0.9, "train.weight_decay": 5e-4, "train.batch_size": 128},
    scored="global",
    needs=["same_model", "images", "batch_norm"],
    assumptions=Assumptions(generator=True, server_information="the classes of each task, and the inputs' range"),
    fidelity="adapted",
    differences="Old classes are those that any participant has trained on, less the client's current ones. "
    "Synthesis has 40 rounds, so that the student runs and the pool fills. The synthetic batch has "
    "train.batch_size images, and is augmented only under train.augment. Clients are weighted by samples, as in "
    "the paper.",
)
