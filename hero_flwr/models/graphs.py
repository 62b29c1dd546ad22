"""Graph networks from torch-geometric's layers: OGB's GIN for molecules, and a GAT for nodes."""

from functools import partial

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.graph_extra import geometric_layer, library
from hero_flwr.models.base import Architecture
from hero_flwr.models.graph_inputs import Molecules, Nodes


class GIN(nn.Module):
    """OGB's baseline: h ← BN(MLP((1 + ε)·h + Σ ReLU(h_j + bond))) in each layer, then the mean over atoms."""

    def __init__(self, depth: int, width: int, dropout: float) -> None:
        super().__init__()
        ogb = library("ogb.graphproppred.mol_encoder")

        def mlp() -> nn.Module:
            wide = 2 * width
            return nn.Sequential(nn.Linear(width, wide), nn.BatchNorm1d(wide), nn.ReLU(), nn.Linear(wide, width))

        self.atom_encoder = ogb.AtomEncoder(width)
        self.bond_encoders = nn.ModuleList(ogb.BondEncoder(width) for _ in range(depth))
        self.layers = nn.ModuleList(geometric_layer("GINEConv", mlp(), train_eps=True) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(depth))
        self.dropout = nn.Dropout(dropout)

    def atom_states(self, molecules: Molecules) -> Tensor:
        soft = molecules.soft()
        states = _encode(self.atom_encoder, soft.atoms)
        for layer, encoder, norm in zip(self.layers, self.bond_encoders, self.norms, strict=True):
            states = norm(layer(states, soft.edges, _encode(encoder, soft.bonds)))
            states = self.dropout(states if layer is self.layers[-1] else states.relu())
        return states

    def forward(self, molecules: Molecules) -> Tensor:
        states, weights, owners = self.atom_states(molecules), molecules.weights[:, None], molecules.owners
        empty = states.new_zeros(molecules.sizes.shape[0], 1)
        total = empty.expand(-1, states.shape[1]).index_add(0, owners, states * weights)
        return total / empty.index_add(0, owners, weights)


def _encode(encoder: nn.Module, multi_hot: Tensor) -> Tensor:
    """OGB's encoders add up one embedding for each code. As a product that is faster, and takes merged atoms too."""
    return multi_hot @ torch.cat(list(encoder.parameters()))


class GAT(nn.Module):
    """Two layers of one attention head, each followed by ReLU and dropout."""

    def __init__(self, inputs: Inputs, width: int = 64, dropout: float = 0.5) -> None:
        super().__init__()
        layer = partial(geometric_layer, "GATConv")
        self.layers = nn.ModuleList(layer(size, width, add_self_loops=False) for size in (inputs.shape[0], width))
        self.dropout = nn.Dropout(dropout)

    def forward(self, nodes: Nodes) -> Tensor:
        states = nodes.features
        # torch-geometric's own self-loops would give torch.export a size that depends on the data.
        edges = torch.cat([nodes.edges, torch.arange(states.shape[0], device=states.device).expand(2, -1)], 1)
        for layer in self.layers:
            states = self.dropout(layer(states, edges).relu())
        return states.index_select(0, nodes.rows)


ARCHITECTURES = [
    Architecture("gin", lambda _: GIN(5, 300, 0.5), "OGB's GIN: 5 layers of 300, dropout 0.5", ["molecule"]),
    Architecture("gin-small", lambda _: GIN(3, 64, 0.0), "A GIN for a CPU: 3 layers of 64, no dropout", ["molecule"]),
    Architecture("gat", GAT, "Graph attention: 2 layers of 64, dropout 0.5", ["node"]),
]
