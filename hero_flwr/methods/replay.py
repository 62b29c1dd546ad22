"""FedAvg with a random replay memory, the baseline that the replay methods must beat.

It separates the gain of a method's own rules from the gain of having a memory at all.

This file declares the method. Its halves are `strategies/replay.py` and `clients/replay.py`.
"""

from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.fedavg import FedAvgSettings

METHOD = Method(
    name="replay",
    description="FedAvg with a random replay memory: what the replay methods must beat",
    strategy="hero_flwr.strategies.replay:Replay",
    client="hero_flwr.clients.replay:ReplayClient",
    settings=FedAvgSettings,
    defaults={"train.replay": REPLAY_BUDGET},
    scored="global",
    needs=["same_model"],
    graphs=["node", "molecule"],
    assumptions=Assumptions(replay=True),
)
