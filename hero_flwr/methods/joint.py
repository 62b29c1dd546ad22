"""Joint training, an upper bound: FedAvg on clients that keep all the data of their finished tasks.

It breaks the continual protocol on purpose, so reports mark it and never count it as the best method.

This file declares the method. Its halves are `strategies/joint.py` and `clients/joint.py`.
"""

from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.fedavg import FedAvgSettings

METHOD = Method(
    name="joint",
    description="Upper bound: FedAvg on clients that keep all their past data",
    strategy="hero_flwr.strategies.joint:Joint",
    client="hero_flwr.clients.joint:JointClient",
    settings=FedAvgSettings,
    scored="global",
    needs=["same_model"],
    graphs=["node", "molecule"],
    assumptions=Assumptions(replay=True),
    upper_bound=True,
)
