"""MOTION's graph coarsening, which keeps the important nodes and merges each other node into one of them.

A node joins the kept node whose embedding has the highest cosine with its own, and the two become part of one
supernode. The importance of a node is defined in `node_scores.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hero_flwr.methods.motion.node_scores import node_scores
from hero_flwr.models.graph_inputs import Molecules
from hero_flwr.training.vectors import cosines

SMALLEST = 4
"""A graph of fewer nodes is left as it is."""


def coarse_size(nodes: int, reduction: float) -> int:
    return nodes if nodes < SMALLEST else max(1, math.floor(round((1 - reduction) * nodes, 6)))


@dataclass(frozen=True)
class NodeMerge:
    """`into[node]` is its supernode, one of `size`."""

    into: Tensor
    size: int

    @classmethod
    def of(
        cls, hidden: Tensor, edges: Tensor, size: int, protected: Sequence[int], rng: np.random.Generator
    ) -> "NodeMerge":
        """Protected nodes score infinity, so each gets a supernode of its own."""
        decided = size in (len(hidden), len(protected))
        scores = torch.zeros(len(hidden)) if decided else node_scores(hidden, edges, rng)
        scores[list(protected)] = torch.inf
        kept = scores.argsort(descending=True, stable=True)[:size].sort().values.to(hidden.device)
        into = cosines(hidden, hidden[kept]).argmax(1)
        into[kept] = torch.arange(size, device=hidden.device)
        return cls(into, size)

    @property
    def members(self) -> Tensor:
        return self.into.bincount(minlength=self.size)

    def mean(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(self.size, rows.shape[1]).index_add(0, self.into, rows) / self.members[:, None]

    def edges(self, edges: Tensor) -> tuple[Tensor, Tensor, "NodeMerge"]:
        """The distinct edges between supernodes, which of the old ones lie between two, and how those merge."""
        start, end = self.into[edges]
        between = start != end
        distinct, into = (start * self.size + end)[between].unique(return_inverse=True)
        return torch.stack([distinct // self.size, distinct % self.size]), between, NodeMerge(into, len(distinct))


def coarsen_molecule(molecule: Molecules, hidden: Tensor, reduction: float, rng: np.random.Generator) -> Molecules:
    """One intact molecule with its atoms merged, and its parallel bonds too. Codes become their mean multi-hot rows."""
    soft = molecule.soft()
    atoms = NodeMerge.of(hidden, soft.edges, coarse_size(len(hidden), reduction), (), rng)
    edges, between, bonds = atoms.edges(soft.edges)
    sizes, edge_counts = soft.sizes.new_tensor([[atoms.size], [bonds.size]])
    return Molecules(
        atoms.mean(soft.atoms), edges, bonds.mean(soft.bonds[between]), sizes, edge_counts, atoms.members.float()
    )
