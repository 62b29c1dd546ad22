"""The client half that POWER and MOTION share: FedAvg's client, with batches from a replay memory of graph data."""

from functools import cached_property
from typing import Any

import numpy as np

from hero_flwr.clients.base import S
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.training.data import Batch


class GraphReplayClient(FedAvgClient[S]):
    @cached_property
    def remembered(self) -> Any:
        """The memory, as a `GraphShard`."""
        return self.memory.samples(self.shard)

    @cached_property
    def _replay_rng(self) -> np.random.Generator:
        return self.rng("replay")

    def replay_batch(self, size: int) -> Batch:
        """`size` distinct samples of the memory, or all of it."""
        return self.remembered.batch(self.tensor(self._replay_rng.permutation(len(self.remembered))[:size]))
