"""POWER (Zhu, Hu and Wu, 2025) is continual learning on graphs, by replay and by distillation on the server.

Clients replay a few nodes that cover their class well. After each FedAvg step, the server distils the uploaded models
into the global one on the clients' class means. The form for molecules is ours.

This file declares the method. Its halves are `strategies/power.py` and `clients/power.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.config.base import added_setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

_CODE, _OURS = "the official code's config.py", "ours, for the graph-level adaptation"


class PowerSettings(AveragingSettings):
    beta: float = setting(0.01, "β in β·CE(task) + (1 − β)·CE(memory), on nodes.", source=_CODE, ge=0, le=1)
    local_share: float = setting(0.5, "a in z = a·h_local + (1 − a)·h_global.", source=_CODE, ge=0, le=1)
    per_class: int = setting(1, "b, the samples stored for each class or assay of a task.", source=_CODE, ge=1)
    radius: float = setting(0.1, "ε: a sample covers those within ε × the mean distance.", source=_CODE, ge=0)
    decay: float = setting(0.3, "φ in the trajectory q = Σ φ^age · count.", source=_CODE, ge=0, le=1)
    server_steps: int = setting(3, "E_g, the Adam steps of each round's transfer.", source=_CODE, ge=0)
    server_lr: float = setting(0.01, "The transfer's learning rate, on nodes.", source=_CODE, ge=0)
    server_weight_decay: float = added_setting(
        0.0, "The weight decay of the transfer's Adam.", source="our choice; the official code has 0.0005", ge=0
    )
    molecule_beta: float = setting(0.5, "β on molecules.", source=_OURS, ge=0, le=1)
    molecule_server_lr: float = setting(0.001, "The transfer's learning rate, on molecules.", source=_OURS, ge=0)


METHOD = Method(
    name="power",
    description="POWER: replay of well-covering samples, and a server that distils the clients on class means",
    paper="Zhu, Hu and Wu, 2025",
    strategy="hero_flwr.strategies.power:Power",
    client="hero_flwr.clients.power:PowerClient",
    settings=PowerSettings,
    defaults={"train.optimizer": "adam", "train.lr": 0.01, "train.weight_decay": 5e-4, "train.replay": REPLAY_BUDGET},
    scored="global",
    needs=["graphs", "same_model"],
    graphs=["node", "molecule"],
    adaptations={"molecule": "our graph-level adaptation"},
    assumptions=Assumptions(replay=True, server_information="class counts and class means"),
    fidelity="adapted",
    differences="On nodes it follows the official code, but no test node and no node of a later task is in the "
    "training graph, and class means are recovered in closed form. The server's transfer has no dropout, and by "
    "default no weight decay. The form for molecules is ours: assays take the place of classes, prototypes are "
    "embeddings, and the transfer trains only the head.",
)
