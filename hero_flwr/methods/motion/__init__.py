"""MOTION (Wan et al., 2025) is continual learning on graphs, with a coarsened graph as each client's memory.

The server merges the updates coordinate by coordinate, and keeps those that are large for a client and agree with the
other clients. The form for molecules is ours.

This file declares the method. Its halves are `strategies/motion.py` and `clients/motion.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

_ARGS, _SERVER = "the official code's args.py", "the official code's MOTION.py"


class MotionSettings(AveragingSettings):
    reduction: float = setting(0.5, "r, the share of nodes or atoms that is merged away.", source=_ARGS, ge=0, le=1)
    reservoir: int = setting(200, "Nodes that are never merged away, or intact molecules.", source=_ARGS, ge=0)
    keep: float = setting(0.1, "The share of each client's coordinates that counts.", source=_SERVER, gt=0, le=1)
    clip: float = setting(1e-4, "The quantile at which magnitudes are clamped.", source=_SERVER, ge=0, lt=0.5)
    server_lr: float = setting(1.0, "η, the factor of the merged update.", source="implicit in the official code", ge=0)


METHOD = Method(
    name="motion",
    description="MOTION: replay of a coarsened graph, and a server that merges the updates that agree",
    paper="Wan et al., 2025",
    strategy="hero_flwr.strategies.motion:Motion",
    client="hero_flwr.clients.motion:MotionClient",
    settings=MotionSettings,
    defaults={"train.optimizer": "adam", "train.lr": 0.005, "train.weight_decay": 4e-4, "train.replay": REPLAY_BUDGET},
    scored="global",
    needs=["graphs", "same_model"],
    graphs=["node", "molecule"],
    adaptations={"molecule": "our graph-level adaptation"},
    assumptions=Assumptions(replay=True),
    fidelity="adapted",
    differences="On nodes it follows the official code, whose scoring experts are random and never trained; here "
    "they are seeded. Test nodes, later tasks and the choice of the best epoch are removed, and the memory has a "
    "budget. The form for molecules is ours: it stores some molecules intact and coarsens others one by one.",
)
