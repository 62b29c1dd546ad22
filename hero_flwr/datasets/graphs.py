"""The arrays in `Dataset.graph`, and parts of them. An edge is stored once, whatever its direction.

For the modality `node`, a sample is a node of one graph, and `x` holds the nodes' features:

    edges          [E, 2] sample indices

For `molecule`, a sample is a graph, and a row of `x` is (first atom, atoms, first bond, bonds):

    atoms          [A, 9] OGB's codes
    edges          [B, 2] atoms, counted within their molecule
    bonds          [B, 3] OGB's codes
    scaffolds      [N] each molecule's scaffold
    scaffold_bits  [S, 128] each scaffold's fingerprint, packed into bytes
"""

from collections.abc import Mapping

import numpy as np

from hero_flwr.errors import InputError

Graph = Mapping[str, np.ndarray]

ARRAYS = {"node": ("edges",), "molecule": ("atoms", "edges", "bonds", "scaffolds", "scaffold_bits")}
MEASURED = ("atoms", "edges", "bonds")
"""What a fingerprint covers. Scaffolds are derived, and may change with RDKit's version."""
ATOM_CODES = (119, 5, 12, 12, 10, 6, 6, 2, 2)
BOND_CODES = (5, 6, 2)
"""How many values each of OGB's codes has."""
MISSING = -1
"""The label of an assay that was not measured."""


def spans(atom_counts: np.ndarray, bond_counts: np.ndarray) -> np.ndarray:
    """The `x` of molecules that are stored end to end."""
    columns = [column for counts in (atom_counts, bond_counts) for column in (np.cumsum(counts) - counts, counts)]
    return np.stack(columns, axis=1).astype(np.int64)


def molecules(x: np.ndarray, graph: Graph) -> tuple[np.ndarray, Graph]:
    """The atoms of the molecules `x`, end to end, and the bonds between them."""
    packed = spans(x[:, 1], x[:, 3])
    atoms, bonds = (np.repeat(x[:, at] - packed[:, at], x[:, at + 1]) + np.arange(x[:, at + 1].sum()) for at in (0, 2))
    edges = graph["edges"][bonds] + np.repeat(packed[:, 0], x[:, 3])[:, None]
    parts = {"edges": edges, "bonds": graph["bonds"][bonds], "sizes": x[:, 1], "bond_counts": x[:, 3]}
    return np.asarray(graph["atoms"][atoms]), {name: np.array(part) for name, part in parts.items()}


def subgraph(x: np.ndarray, graph: Graph, nodes: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, Graph]:
    """The features of `nodes`, the edges among them, and the rows that `samples` have there."""
    position = np.full(len(x), -1)
    position[nodes] = np.arange(len(nodes))
    edges = position[graph["edges"]]
    return np.asarray(x[nodes]), {"edges": edges[(edges >= 0).all(axis=1)], "rows": position[samples]}


def check(modality: str, x: np.ndarray, y: np.ndarray, graph: Graph, assays: int, origin: str) -> None:
    """Refuse a graph whose arrays do not fit together."""

    def require(name: str, array: np.ndarray, shape: tuple[int, ...], below: object, least: int = 0) -> None:
        if array.shape != shape or array.dtype.kind not in "iu":
            raise InputError(f"{origin}: {name} must be whole numbers of shape {shape}, not {array.shape}.")
        if len(bad := np.argwhere((array < least) | (array >= np.asarray(below)))):
            raise InputError(f"{origin}: row {bad[0, 0] + 1} of the {name} is out of range: {array[bad[0, 0]]}.")

    if set(graph) != set(ARRAYS.get(modality, ())):
        raise InputError(f"{origin}: the `graph` of {modality} data must hold {list(ARRAYS.get(modality, ()))}.")
    if modality == "node":
        require("edges", graph["edges"], (len(graph["edges"]), 2), len(x))
    elif modality == "molecule":
        atoms, bonds = len(graph["atoms"]), len(graph["bonds"])
        require("labels", y, (len(x), assays), 2, MISSING)
        require("molecules", x, (len(x), 4), max(atoms, bonds) + 1)
        require("atom counts", x[:, 1], (len(x),), atoms - x[:, 0] + 1, 1)
        require("bond counts", x[:, 3], (len(x),), bonds - x[:, 2] + 1)
        require("atoms", graph["atoms"], (atoms, len(ATOM_CODES)), ATOM_CODES)
        require("bonds", graph["bonds"], (bonds, len(BOND_CODES)), BOND_CODES)
        stored = x[np.argsort(x[:, 2], kind="stable")]
        require("edges", graph["edges"], (int(x[:, 3].sum()), 2), np.repeat(stored[:, 1], stored[:, 3])[:, None])
        require("scaffolds", graph["scaffolds"], (len(x),), len(graph["scaffold_bits"]))
