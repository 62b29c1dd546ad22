"""The client of the joint-training upper bound keeps every sample of its finished tasks, whatever the replay budget.

It trains on them and its current task, shuffled together, as a FedAvg client would.

The server's half is in `strategies/joint.py`.
"""

from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedavg import FedAvgSettings


class JointClient(FedAvgClient[FedAvgSettings]):
    own_memory_policy = True
    keeps_replay_budget = False

    def end_task(self, carriers: Parcel) -> None:
        if not self.in_last_stage:
            self.memory.extend(self.shard)
