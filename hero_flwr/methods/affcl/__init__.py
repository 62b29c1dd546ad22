"""AF-FCL (Wuerkaixi et al., 2024) replays generated features, and lets those that do not fit a client fade.

The clients share a classifier and a class-conditional normalizing flow over its features. Each client trains its head
on features from the flow, weighted by how likely they are under the client's current data.

This file declares the method. Its halves are `strategies/affcl.py` and `clients/affcl.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.config.base import added_setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

MAX_WIDTH = 8192
"""The most features that the flow takes. At its default size it then has about 30 million parameters."""
_CODE = "the official code"
_CIFAR = "the official command for CIFAR-100"


class AFFCLSettings(AveragingSettings):
    replay_weight: float = setting(
        0.5, "k_flow, the weight of the replay loss. At 0 the flow is not trained.", source=_CIFAR, ge=0
    )
    replay_clip: float | None = added_setting(
        None,
        "The largest norm of the replay loss's gradient. Set it under SGD, where one stray feature can ruin the head.",
        source="our choice; the official code only has Adam, whose steps are bounded",
        gt=0,
    )
    old_flow_weight: float = setting(
        0.1, "k_last, the weight of the last stage's flow in the flow's loss.", source=_CIFAR, ge=0
    )
    explore: float = setting(
        0.1, "e, in the factor (1 − e)·p̄ + e of the replayed cross-entropy.", source=_CIFAR, ge=0, le=1
    )
    feature_kd: float = setting(0.1, "The weight of the squared error to the teacher's features.", source=_CODE, ge=0)
    output_kd: float = setting(0.02, "The weight of the distillation of the teacher's outputs.", source=_CODE, ge=0)
    temperature: float = setting(2.0, "τ of that distillation.", source=_CODE, gt=0)
    flow_lr: float = setting(5e-3, "The rate of the flow's Adam.", source=_CIFAR, ge=0)
    couplings: int = setting(4, "The flow's affine couplings.", source=_CODE, ge=2, le=16)
    hidden: int = setting(512, "The width of a coupling's network.", source=_CODE, ge=1, le=2048)
    blocks: int = setting(2, "The residual blocks of a coupling's network.", source=_CODE, ge=0, le=4)


METHOD = Method(
    name="affcl",
    description="AF-FCL: replay of features from a shared normalizing flow, weighted by how well they fit local data",
    paper="Wuerkaixi et al., 2024",
    strategy="hero_flwr.strategies.affcl:AFFCL",
    client="hero_flwr.clients.affcl:AFFCLClient",
    settings=AFFCLSettings,
    defaults={"train.optimizer": "adam", "train.lr": 1e-3, "train.batch_size": 64},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(
        generator=True, server_information="each client's classes, and a flow fitted to its features of each class"
    ),
    fidelity="adapted",
    differences="The model keeps its configured head, and replay trains all of it, not one hidden layer. A generated "
    "feature is weighted at its latent, with a floor on the variance. Replay and distillation cover only the "
    "classes of the client's loss. BatchNorm's statistics are averaged, and optimizers start afresh in every round. "
    "The head's replay step uses train.optimizer, where the official code always has Adam.",
    track="heterogeneous",
)
