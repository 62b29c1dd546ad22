from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedavg import FedAvgSettings


class JointClient(FedAvgClient[FedAvgSettings]):
    """Keeps every finished shard."""

    def end_task(self, carriers: Parcel) -> None:
        if not self.in_last_stage:
            self.memory.extend(self.shard)
