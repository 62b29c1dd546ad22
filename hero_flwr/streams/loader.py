"""One client's view of a stream."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hero_flwr.datasets import Dataset
from hero_flwr.streams.stream import Plan, Shards


@dataclass(frozen=True)
class Samples:
    """A copy of one shard, as it is stored: images are not yet normalised."""

    task: int
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class ClientStream:
    """Iterating gives the client's training shards in its own task order."""

    dataset: Dataset
    plan: Plan
    shards: Mapping[str, Shards]
    client: int

    @property
    def order(self) -> list[int]:
        return list(self.plan.orders[self.client])

    def __iter__(self) -> Iterator[Samples]:
        return (self.samples("train", task) for task in self.order)

    def samples(self, split: str, task: int) -> Samples:
        """The split `global` is every client's test samples of the task."""
        if split == "global":
            indices = np.concatenate([self.shards["test"].of(other, task) for other in range(self.plan.clients)])
        else:
            indices = self.shards[split].of(self.client, task)
        return Samples(task, np.asarray(self.dataset.x[indices]), self.dataset.y[indices])
