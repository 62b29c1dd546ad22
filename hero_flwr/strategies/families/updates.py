"""The server half of the methods that compare the clients' updates with each other: FedOMG, STAMP and FedAGC.

A client's update is the model that it returns less the one that it was sent, as one vector of trainable parameters.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from hero_flwr.carriers import Reply, Weights
from hero_flwr.strategies.base import S
from hero_flwr.strategies.fedavg import FedAvg
from hero_flwr.training.vectors import parameter_vector


class UpdateVectorFedAvg(FedAvg[S]):
    def setup(self) -> None:
        super().setup()
        self._model = self.new_model()

    def updates(self, replies: Sequence[Reply]) -> Tensor:
        """A row for each reply: its model less the one that it was sent. Call it before those are replaced."""
        rows = torch.empty(len(replies), len(parameter_vector(self._model)))
        for row, reply in zip(rows, replies, strict=True):
            torch.sub(self._vector(reply["weights"]), self._vector(self.sent(reply.client)), out=row)
        return rows

    def sent(self, client: int) -> Weights:
        return self.weights

    def _vector(self, weights: Weights) -> Tensor:
        """Without buffers, whose changes would outweigh those of the parameters."""
        weights.load_into(self._model)
        return parameter_vector(self._model)
