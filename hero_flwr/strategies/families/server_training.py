"""The bases of the methods whose server trains a module of its own by gradient descent.

`ServerTraining` runs the training loop and logs its loss. `PrototypeTraining`, for FedGH and FedTGP, also makes batches
of the uploaded prototypes, which are the clients' mean features of each class.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.carriers import Carriers, Prototypes, Reply
from hero_flwr.errors import RunError
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings
from hero_flwr.strategies.base import S, Strategy
from hero_flwr.training import loop
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import Columns
from hero_flwr.training.optimizers import SGD, Optimizer

P = TypeVar("P", bound=PrototypeTrainingSettings)


class ServerTraining(Strategy[S]):
    def seen_classes(self) -> set[int]:
        """The classes that any client has seen so far, or all under `model.head=full`."""
        if self.config.model.head == "full":
            return set(range(self.inputs.classes))
        return self.plan.seen_by_any(self.stage)

    def seen_columns(self) -> Columns:
        return Columns(sorted(self.seen_classes()), self.inputs.classes, self.device)

    def descend(
        self, module: nn.Module, batches: Iterable[Batch], loss: Callable[[Batch], Tensor], optimizer: Optimizer
    ) -> None:
        try:
            self.record("server_loss", loop.descend([module], batches, loss, optimizer))
        except RunError:
            raise RunError("the server's training diverged. Lower method.server_lr, in a new run folder") from None


class PrototypeTraining(ServerTraining[P]):
    """Treats the uploaded prototypes as a small labelled data set, in which each counts once."""

    def setup(self) -> None:
        self.uploads: dict[int, Prototypes] = {}  # kept only under `keep_uploads`

    def expected(self, exchange: str) -> Carriers:
        return {"prototypes": Prototypes.empty(self.width)}

    def collect(self, replies: Sequence[Reply]) -> list[Prototypes]:
        """What to train on, in client order: this round's uploads, or each client's latest of every class."""
        if not self.settings.keep_uploads:
            return [reply["prototypes"] for reply in replies]
        for reply in replies:
            fresh = reply["prototypes"]
            self.uploads[reply.client] = self.uploads.get(reply.client, fresh).updated(fresh)
        return [self.uploads[client] for client in sorted(self.uploads)]

    def fit(self, module: nn.Module, uploads: Sequence[Prototypes], loss: Callable[[Batch], Tensor]) -> None:
        x = torch.tensor(np.concatenate([upload.rows for upload in uploads]), device=self.device)
        y = torch.tensor(np.concatenate([upload.classes for upload in uploads]), device=self.device)
        if len(y):
            self.descend(module, self._batches(x, y), loss, SGD(module.parameters(), self.settings.server_lr))

    def _batches(self, x: Tensor, y: Tensor) -> Iterator[Batch]:
        rng = self.rng("prototypes")
        for _ in range(self.settings.server_epochs):
            order = torch.tensor(rng.permutation(len(y)), device=self.device)
            for index in order.split(self.settings.server_batch_size):
                yield Batch(x[index], y[index], index)
