"""One client's view of a stream."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from hero_flwr.datasets import Dataset, graphs
from hero_flwr.streams.stream import Plan, Shards


@dataclass(frozen=True)
class RawShard:
    """A copy of one shard, as it is stored: images are not yet normalised."""

    task: int
    x: np.ndarray
    y: np.ndarray
    graph: graphs.Graph = field(default_factory=dict)
    """For graphs, `x` has a row for each node or atom, and this joins them: `edges`, and more."""


@dataclass(frozen=True)
class ClientStream:
    """Iterating gives the client's training shards in its own task order."""

    dataset: Dataset
    plan: Plan
    shards: Mapping[str, Shards]
    client: int

    @property
    def order(self) -> list[int]:
        return self.plan.met(self.client)

    def __iter__(self) -> Iterator[RawShard]:
        return (self.samples("train", task) for task in self.order)

    def samples(self, split: str, task: int, stage: int | None = None) -> RawShard:
        """The split `global` is every client's test samples of the task.

        Training nodes come with the edges among themselves. Nodes of another split come within the graph of
        that split's and the training nodes, over the tasks met by `stage` (default: the task's own). So no node
        of a later task is there to pass a message.
        """
        indices = self._indices(split, task)
        if self.dataset.modality != "node":
            return self._gather(task, indices, self.labels(split, task))
        nodes = indices
        if split != "train":
            met = self.order[: self.order.index(task) + 1] if stage is None else self.plan.met(self.client, stage)
            parts = [self._indices(part, other, split == "global") for other in met for part in ("train", split)]
            nodes = np.concatenate(parts)
        x, graph = graphs.subgraph(self.dataset.x, self.dataset.graph, nodes, indices)
        return RawShard(task, x, self.labels(split, task), graph)

    def labels(self, split: str, task: int) -> np.ndarray:
        """Those of `samples`. Under `stream.label_noise`, some training labels are not the dataset's."""
        return self.shards["test" if split == "global" else split].labels(self._indices(split, task), self.dataset.y)

    def official(self) -> RawShard:
        """The dataset's whole test split, where it belongs to no client and no task."""
        indices = np.arange(self.dataset.train, len(self.dataset.y))
        return self._gather(-1, indices, self.dataset.y[indices])

    def _indices(self, split: str, task: int, everyone: bool = False) -> np.ndarray:
        clients = range(self.plan.clients) if everyone or split == "global" else [self.client]
        shards = self.shards["test" if split == "global" else split]
        return np.concatenate([shards.of(client, task) for client in clients])

    def _gather(self, task: int, indices: np.ndarray, y: np.ndarray) -> RawShard:
        x = np.asarray(self.dataset.x[indices])
        if self.dataset.modality != "molecule":
            return RawShard(task, x, y)
        atoms, graph = graphs.molecules(x, self.dataset.graph)
        return RawShard(task, atoms, y, graph)
