"""What RDKit tells about SMILES: molecules, their Bemis-Murcko scaffolds, and OGB's graphs of them."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hero_flwr.datasets import graphs
from hero_flwr.datasets.base import Dataset
from hero_flwr.datasets.io.progress import with_progress
from hero_flwr.datasets.splits import train_first
from hero_flwr.errors import listing
from hero_flwr.graph_extra import library

MAX_SMILES = 5_000
"""Characters. RDKit's time grows faster than a molecule's size."""
FINGERPRINT_BITS = 1024


def parsed(smiles: Sequence[str]) -> Iterator[Any]:
    """Each molecule in turn, or None for one that RDKit rejects."""
    chem = library("rdkit.Chem")
    parser = chem.SmilesParserParams()
    parser.parseName = False  # or `CC O` would be read as ethane, named O
    with library("rdkit.rdBase").BlockLogs():
        for text in with_progress(smiles, "Reading molecules", len(smiles)):
            molecule = chem.MolFromSmiles(text, parser) if text.isascii() and len(text) <= MAX_SMILES else None
            yield molecule if molecule is not None and molecule.GetNumAtoms() else None


class Scaffolds:
    """Numbers scaffolds as they appear, without their stereochemistry. All acyclic molecules share the empty one."""

    def __init__(self) -> None:
        self._chem, self._murcko = library("rdkit.Chem"), library("rdkit.Chem.Scaffolds.MurckoScaffold")
        self._morgan = library("rdkit.Chem.rdFingerprintGenerator").GetMorganGenerator(2, fpSize=FINGERPRINT_BITS)
        self._numbers: dict[str, int] = {}
        self._ids: list[int] = []
        self._bits: list[np.ndarray] = []

    def add(self, molecule: Any) -> None:
        """None counts as acyclic."""
        scaffold = self._murcko.GetScaffoldForMol(self._chem.Mol() if molecule is None else molecule)
        number = self._numbers.setdefault(self._chem.MolToSmiles(scaffold, isomericSmiles=False), len(self._bits))
        if number == len(self._bits):
            self._bits.append(np.packbits(self._morgan.GetFingerprintAsNumPy(scaffold)))
        self._ids.append(number)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"scaffolds": np.array(self._ids, np.int64), "scaffold_bits": np.array(self._bits)}


class Encoder:
    """Collects molecules as the graphs that OGB's files hold."""

    def __init__(self) -> None:
        self._features = library("ogb.utils.features")
        self._atoms, self._bonds, self._edges, self._counts = array("B"), array("B"), array("i"), array("q")

    def add(self, molecule: Any) -> bool:
        """False if the molecule has a kind of bond that OGB has no code for."""
        atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
        bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
        try:
            self._bonds.extend([code for bond in bonds for code in self._features.bond_to_feature_vector(bond)])
        except ValueError:
            return False
        self._atoms.extend([code for atom in atoms for code in self._features.atom_to_feature_vector(atom)])
        self._edges.extend([end for bond in bonds for end in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())])
        self._counts.extend((len(atoms), len(bonds)))
        return True

    def spans(self) -> np.ndarray:
        return graphs.spans(*np.array(self._counts).reshape(-1, 2).T)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "atoms": np.array(self._atoms).reshape(-1, len(graphs.ATOM_CODES)),
            "edges": np.array(self._edges).reshape(-1, 2),
            "bonds": np.array(self._bonds).reshape(-1, len(graphs.BOND_CODES)),
        }


def molecule_dataset(
    x: np.ndarray,
    y: np.ndarray,
    graph: graphs.Graph,
    assays: Sequence[str],
    is_test: np.ndarray,
    notes: list[str],
    **groups: tuple[np.ndarray, list[str]],
) -> Dataset:
    """From arrays in the order of the file. `groups` may hold the ids and names of `client` and `domain`."""
    order, train = train_first(is_test)
    one_sided = [name for name, labels in zip(assays, y.T, strict=True) if not (0 in labels and 1 in labels)]
    if one_sided:
        notes.append(f"Assays without both a positive and a negative, which no score covers: {listing(one_sided)}.")
    notes.append(
        f"{len(y):,} molecules have {len(graph['scaffold_bits']):,} scaffolds, and {(y == graphs.MISSING).mean():.1%} "
        "of their labels are missing. Scores are average precision (AP), which takes accuracy's place everywhere."
    )
    fields: dict[str, Any] = {"graph": {**graph, "scaffolds": graph["scaffolds"][order]}, "notes": notes}
    for role, (ids, names) in groups.items():
        fields |= {f"{role}s": ids[order], f"{role}_names": names}
    return Dataset(x[order], y[order], train, assays, "molecule", **fields)
