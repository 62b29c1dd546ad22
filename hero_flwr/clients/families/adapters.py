"""The client half that PILoRA and pFedMxF share, as methods that adapt a frozen vision transformer.

The client trains an adapter, which changes the query and value weights of the first blocks, and a row for each class of
its task. The two have learning rates of their own. The modules are in `methods/families/adapters.py`.
"""

from abc import abstractmethod
from typing import TypeVar

from torch import Tensor, nn

from hero_flwr.carriers import Parcel
from hero_flwr.clients.base import Client
from hero_flwr.methods.families.adapter_settings import AdapterSettings
from hero_flwr.methods.families.adapters import AdapterClassifier, Scoring, TaskRows
from hero_flwr.training.optimizers import CombinedOptimizer, Optimizer, make_optimizer

A = TypeVar("A", bound=AdapterSettings)


class AdapterClient(Client[A]):
    """The model's own head is not used. The server sends all class rows as `classifier`."""

    keeps_model = False
    adapter: nn.Module

    @abstractmethod
    def read_adapter(self, carriers: Parcel) -> nn.Module:
        """A module without inputs that gives the changes to the query and value weights."""

    @abstractmethod
    def scoring(self) -> Scoring: ...

    def receive(self, carriers: Parcel) -> None:
        self.adapter = self.read_adapter(carriers)
        self.rows = TaskRows(carriers["classifier"].dense(self.inputs.classes)[0], self.task_classes).to(self.device)

    def trainable(self) -> list[nn.Module]:
        return [self.adapter, self.rows]

    def optimizer(self) -> Optimizer:
        train = self.config.train
        schedule = self.lr / train.lr if train.lr else 1
        return CombinedOptimizer(
            make_optimizer(self.adapter.parameters(), train, schedule * self.settings.adapter_lr),
            make_optimizer(self.rows.parameters(), train, self.lr),
        )

    def features(self, x: Tensor) -> Tensor:
        return self.model.pool(self.model.extractor(x, changes=self.adapter()))

    def predictor(self, carriers: Parcel) -> nn.Module:
        self.receive(carriers)
        return AdapterClassifier(self.model, self.adapter(), self.rows(), self.scoring())
