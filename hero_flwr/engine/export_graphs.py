"""Predictors of graphs as programs whose arguments are plain tensors."""

from typing import Any

import torch
from torch import Tensor

from hero_flwr.datasets import Inputs
from hero_flwr.models.graph_inputs import Molecules, Nodes, example
from hero_flwr.training.evaluation import StandalonePredictor

ARGUMENTS = {
    "node": {"features": "float32 [nodes, features]", "edges": "int64 [2, edges], each in both directions"},
    "molecule": {
        "atoms": "int64 [atoms, 9], OGB's node_feat of all molecules, end to end",
        "edges": "int64 [2, edges], rows of atoms, each bond in both directions",
        "bonds": "int64 [edges, 3], OGB's edge_feat",
        "sizes": "int64 [molecules], the number of atoms in each",
    },
}


class NodePredictor(StandalonePredictor):
    """A graph in, class scores for every node out."""

    def forward(self, features: Tensor, edges: Tensor) -> Tensor:  # type: ignore[override]
        return self.predictor(Nodes.of(self.normalize(features), edges)).masked_fill(self.unseen, -torch.inf)


class MoleculePredictor(StandalonePredictor):
    """Molecules in, a logit for every assay out."""

    def forward(self, atoms: Tensor, edges: Tensor, bonds: Tensor, sizes: Tensor) -> Tensor:  # type: ignore[override]
        weights = torch.ones(atoms.shape[0])
        owners = torch.repeat_interleave(sizes, output_size=atoms.shape[0])[edges[0]]
        edge_counts = torch.zeros_like(sizes).index_add(0, owners, torch.ones_like(owners))
        return self.predictor(Molecules(atoms, edges, bonds, sizes, edge_counts, weights))


PREDICTORS = {"node": NodePredictor, "molecule": MoleculePredictor}


def traced_with(inputs: Inputs) -> tuple[tuple[Tensor, ...], tuple[Any, ...]]:
    """Arguments to trace with, and the axis of each that may have any size."""
    made, names = example(inputs), ARGUMENTS[inputs.modality]
    sizes = tuple({int(name == "edges"): torch.export.Dim.DYNAMIC} for name in names)
    return tuple(getattr(made, name) for name in names), sizes
