"""Shards of graph data. Their `x`, and that of their batches, is `Nodes` or `Molecules`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.datasets.graphs import Graph
from hero_flwr.models.graph_inputs import Molecules, Nodes
from hero_flwr.training.data import Batch, Shard

INFERENCE_MOLECULES = 256


@dataclass(frozen=True)
class GraphShard(Shard):
    """A batch of nodes keeps the shard's whole graph. A part of the shard keeps only its own nodes."""

    x: Any

    @classmethod
    def of_graph(
        cls, x: np.ndarray, y: np.ndarray, graph: Graph, normalize: nn.Module, device: torch.device
    ) -> "GraphShard":
        """From the stream's samples, which hold each edge once. Nodes are normalised here."""
        parts = {name: torch.from_numpy(array).long() for name, array in graph.items()}
        edges = torch.stack([parts["edges"], parts["edges"].flip(1)], 1).reshape(-1, 2).T.contiguous()
        values = torch.from_numpy(x)
        inputs: Nodes | Molecules
        if "rows" in parts:
            inputs = Nodes(normalize.cpu()(values), edges, parts["rows"])
        else:
            bonds, counts = parts["bonds"].repeat_interleave(2, 0), 2 * parts["bond_counts"]
            inputs = Molecules(values.long(), edges, bonds, parts["sizes"], counts, torch.ones(len(x)))
        return cls(inputs.to(device), torch.from_numpy(y).to(device), nn.Identity())

    def __getitem__(self, index: Tensor | slice) -> "GraphShard":
        return replace(self, x=self.x[index].alone(), y=self.y[index])

    def __add__(self, other: Shard) -> "GraphShard":
        return replace(self, x=self.x + other.x, y=torch.cat([self.y, other.y]))

    def batch(self, index: Tensor, augment: np.random.Generator | None = None) -> Batch:
        return Batch(self.x[index], self.y[index], index, self)

    def in_order(self) -> Iterator[Batch]:
        size = len(self) if isinstance(self.x, Nodes) else INFERENCE_MOLECULES
        return map(self.batch, torch.arange(len(self), device=self.y.device).split(size) if len(self) else ())
