"""An approximation of STAMP (Nguyen, Nguyen and Pham, 2025), which applies FedOMG's gradient matching twice.

Each client matches over its tasks, with a small coreset standing in for each finished one, and the server matches over
the clients. The paper's method section was not available, so the coreset is chosen by herding.

This file declares the method. Its halves are `strategies/stamp.py` and `clients/stamp.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.fedomg import METHOD as FEDOMG
from hero_flwr.methods.fedomg import FedOMGSettings

CIFAR100 = "the CIFAR-100 configuration of the authors' code"


class StampSettings(FedOMGSettings):
    solver_steps: int = setting(100, "The SGD steps that find the clients' shares.", source=CIFAR100, ge=0, le=10_000)
    client_kappa: float = setting(0.25, "κ in a client's matching of its tasks.", source=CIFAR100, ge=0)
    client_lr: float = setting(
        1.0, "The factor on a client's matched step.", source=f"{CIFAR100}; that code then doubles it", gt=0
    )
    client_solver_steps: int = setting(
        25, "The SGD steps that find the tasks' shares, at `solver_lr`.", source=CIFAR100, ge=0, le=10_000
    )
    client_solver_momentum: float = setting(0.1, "Their momentum.", source=CIFAR100, ge=0, lt=1)
    coreset_epochs: int | None = setting(
        None,
        "The epochs on each finished task's coreset. Default: `train.epochs`.",
        source="the authors' code, where they cover the task's whole data",
        ge=1,
        le=10_000,
    )


METHOD = Method(
    name="stamp",
    description="STAMP-style: gradient matching over each client's tasks, from a coreset, and then over the clients",
    paper="Nguyen, Nguyen and Pham, 2025",
    strategy="hero_flwr.strategies.stamp:Stamp",
    client="hero_flwr.clients.stamp:StampClient",
    settings=StampSettings,
    defaults={"train.replay": REPLAY_BUDGET},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(replay=True, server_information=FEDOMG.assumptions.server_information),
    fidelity="approximation",
    differences="Both matchings follow the authors' code, but that code has no coreset: it rereads all data of "
    "finished tasks. The paper's method section was not available, so the coreset is chosen by herding, without "
    "MixStyle or a prototypical loss. BatchNorm's statistics are averaged, and a client's step is not doubled.",
    track="heterogeneous",
)
