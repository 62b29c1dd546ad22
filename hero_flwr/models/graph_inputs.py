"""What a graph model is given in place of a tensor. Both kinds can be indexed, added and kept in a client's state.

`edges` is [2, E], with each edge in both directions and no self-loops, as torch-geometric expects it.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from hero_flwr.datasets import Inputs
from hero_flwr.datasets.graphs import ATOM_CODES, BOND_CODES
from hero_flwr.trees import storable


@dataclass(frozen=True, eq=False)
class _Tensors:
    def to(self, device: torch.device) -> Self:
        return replace(self, **{field.name: getattr(self, field.name).to(device) for field in fields(self)})


@storable
@dataclass(frozen=True, eq=False)
class Nodes(_Tensors):
    """A graph whose nodes `rows` are the samples. All nodes pass messages; a model answers for `rows`."""

    features: Tensor
    edges: Tensor
    rows: Tensor

    @classmethod
    def of(cls, features: Tensor, edges: Tensor | None = None) -> "Nodes":
        """Every node is a sample. Without `edges` they are isolated."""
        rows = torch.arange(features.shape[0], device=features.device)
        return cls(features, rows.new_zeros(2, 0) if edges is None else edges, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> "Nodes":
        """Some of the samples, within the whole graph."""
        return replace(self, rows=self.rows[index])

    def __add__(self, other: "Nodes") -> "Nodes":
        """The two graphs side by side, with no edge between them."""
        shift = len(self.features)
        edges, rows = torch.cat([self.edges, other.edges + shift], 1), torch.cat([self.rows, other.rows + shift])
        return Nodes(torch.cat([self.features, other.features]), edges, rows)

    def alone(self) -> "Nodes":
        """The samples and the edges among them, with nothing of the other nodes."""
        position = self.rows.new_full((len(self.features),), -1)
        position[self.rows] = torch.arange(len(self), device=self.rows.device)
        edges = position[self.edges]
        return Nodes.of(self.features[self.rows], edges[:, (edges >= 0).all(0)])


@storable
@dataclass(frozen=True, eq=False)
class Molecules(_Tensors):
    """Molecules end to end: each has `sizes` rows of `atoms`, and `edge_counts` edges with a row of `bonds` each.

    `atoms` and `bonds` hold OGB's integer codes, unless the molecules have been made `soft`.
    """

    atoms: Tensor
    edges: Tensor
    bonds: Tensor
    sizes: Tensor
    edge_counts: Tensor
    weights: Tensor
    """How many atoms each row of `atoms` stands for: 1, unless atoms have been merged."""

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def owners(self) -> Tensor:
        """Each atom's molecule: torch-geometric's `batch`."""
        return torch.repeat_interleave(self.sizes, output_size=self.atoms.shape[0])

    @cached_property
    def _starts(self) -> tuple[Tensor, Tensor]:
        return _starts(self.sizes), _starts(self.edge_counts)

    def __getitem__(self, index: Tensor | slice) -> "Molecules":
        sizes, counts = self.sizes[index], self.edge_counts[index]
        first_atoms, first_edges = (starts[index] for starts in self._starts)
        atoms, edges = _ranges(first_atoms, sizes), _ranges(first_edges, counts)
        ends = self.edges[:, edges] + (_starts(sizes) - first_atoms).repeat_interleave(counts)
        return Molecules(self.atoms[atoms], ends, self.bonds[edges], sizes, counts, self.weights[atoms])

    def __add__(self, other: "Molecules") -> "Molecules":
        a, b = (self, other) if self.atoms.dtype == other.atoms.dtype else (self.soft(), other.soft())
        joined = {name: torch.cat([getattr(a, name), getattr(b, name)]) for name in _BY_ROW}
        return Molecules(edges=torch.cat([a.edges, b.edges + len(a.atoms)], 1), **joined)

    def alone(self) -> "Molecules":
        return self

    def soft(self) -> "Molecules":
        """Codes as multi-hot rows, which can be averaged: [atoms, 174] and [edges, 13]."""
        if self.atoms.is_floating_point():
            return self
        return replace(self, atoms=_multi_hot(self.atoms, ATOM_CODES), bonds=_multi_hot(self.bonds, BOND_CODES))


_BY_ROW = ("atoms", "bonds", "sizes", "edge_counts", "weights")


def _starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def _ranges(starts: Tensor, counts: Tensor) -> Tensor:
    shifts = (starts - _starts(counts)).repeat_interleave(counts)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def _multi_hot(codes: Tensor, values: tuple[int, ...]) -> Tensor:
    columns = codes + _starts(torch.tensor(values, device=codes.device))
    return torch.zeros(codes.shape[0], sum(values), device=codes.device).scatter(1, columns, 1.0)


def example(inputs: Inputs) -> Nodes | Molecules:
    """Two made-up samples, to try a model on."""
    edges = torch.tensor([[0, 1, 2, 3, 3, 4], [1, 0, 3, 2, 4, 3]])
    if inputs.modality == "node":
        return Nodes.of(torch.ones(5, *inputs.shape), edges)[:2]
    atoms, bonds = (
        torch.zeros(rows, len(codes), dtype=torch.long) for rows, codes in ((5, ATOM_CODES), (6, BOND_CODES))
    )
    return Molecules(atoms, edges, bonds, torch.tensor([2, 3]), torch.tensor([2, 4]), torch.ones(5))
