"""The client of our approximation of FedSSI (Li et al., 2025) penalises changes to important parameters.

    L = CE + a·Σ Ω·(w − w*)²

Here CE is the cross-entropy, w holds the parameters, and w* is the global model at the end of the client's last task.
At each task's end, the client trains a surrogate model on that task, and adds what it measures along the way to the
importances Ω.

The server's half is in `strategies/fedssi.py`. The mathematics is in `methods/fedssi/synaptic_intelligence.py`.
"""

from torch import Tensor

from hero_flwr.carriers import Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedssi import FedSSISettings
from hero_flwr.methods.fedssi.synaptic_intelligence import SurrogatePath, stiffness
from hero_flwr.training import loop
from hero_flwr.training.data import Batch
from hero_flwr.training.vectors import flatten, trainable_parameters


class FedSSIClient(FedAvgClient[FedSSISettings]):
    crops_kernels = False
    captures_steps = True

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if "anchor" in self.state:
            self.anchor: Tensor = self.state["anchor"].to(self.device)
            self.stiffness = stiffness(self.state["importance"].to(self.device), self.settings.strength, self.lr)

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch) + self.penalty() if "anchor" in self.state else super().loss(batch)

    def penalty(self) -> Tensor:
        return self.stiffness.dot((flatten(trainable_parameters(self.model)) - self.anchor).square())

    def end_task(self, carriers: Parcel) -> None:
        """This message's copy of the global model is the surrogate. Later the shard would be out of reach."""
        super().end_task(carriers)
        if self.in_last_stage:
            return
        super().receive(carriers)
        settings, train = self.settings, self.config.train
        path = SurrogatePath(self.model, train.lr, settings.pull)
        loop.descend([self.model], self.batches(self.shard, settings.epochs or train.epochs), super().loss, path)
        importance = path.importance(settings.damping).cpu()
        self.state["importance"] = importance + self.state.get("importance", 0)
        self.state["anchor"] = path.start.cpu()
