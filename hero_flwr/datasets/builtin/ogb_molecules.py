"""OGB's molecule folders, read as plain CSV files. ogb's own loader prompts, downloads and writes beside the data."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hero_flwr.datasets import chemistry, graphs
from hero_flwr.datasets.base import Dataset, Download, Reader, Source
from hero_flwr.datasets.io.archives import find
from hero_flwr.errors import InputError, listing

_AGAIN = "Copy or download the folder again."


@dataclass(frozen=True)
class _Folder:
    source: Source
    name: str

    def table(self, file: str, **options: Any) -> Any:
        import pandas as pd

        path = find(self.source.path, f"{file}.csv", self.source.scratch, prefer=self.name)
        try:
            return pd.read_csv(path, **options)
        except pd.errors.EmptyDataError:
            return pd.DataFrame()
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path} is not a table as OGB writes it ({str(error).strip()}). {_AGAIN}") from None

    def numbers(self, file: str, columns: int, rows: int | None = None, dtype: Any = np.int32) -> np.ndarray:
        """Labels are floats, and a molecule whose only label is missing has a blank line."""
        blanks = {"names": [0], "skip_blank_lines": False} if (dtype, columns) == (np.float32, 1) else {}
        table = self.table(file, header=None, dtype=dtype, **blanks)
        if rows not in (None, len(table)) or (len(table) and table.shape[1] != columns):
            raise InputError(
                f"{file}.csv in {self.source.path} has {len(table):,} rows of {table.shape[1]} numbers, "
                f"which does not fit the other files. {_AGAIN}"
            )
        return np.ascontiguousarray(table.to_numpy(dtype)).reshape(-1, columns)

    def codes(self, file: str, limits: tuple[int, ...], rows: int) -> np.ndarray:
        """Bytes. A value that does not fit becomes one that `Dataset.check` refuses."""
        return self.numbers(file, len(limits), rows).clip(-1, 255).astype(np.uint8)


def _read(name: str, source: Source) -> Dataset:
    folder, notes = _Folder(source, name), []
    scaffolds = chemistry.Scaffolds()
    header = list(folder.table("mapping/mol", nrows=0))
    if "smiles" not in header:
        raise InputError(f"mapping/mol.csv in {source.path} has no column smiles. {_AGAIN}")
    smiles = folder.table("mapping/mol", usecols=["smiles"], dtype=str, keep_default_na=False)["smiles"].tolist()
    assays = [column for column in header if column not in ("smiles", "mol_id")]
    labels = folder.numbers("raw/graph-label", len(assays), len(smiles), np.float32)
    if not np.isin(labels[~np.isnan(labels)], (0, 1)).all():
        raise InputError(f"The labels in {source.path} are not all 0, 1 or empty. Regression is not supported.")
    atoms, bonds = (folder.numbers(f"raw/num-{kind}-list", 1, len(smiles))[:, 0] for kind in ("node", "edge"))
    graph = {
        "atoms": folder.codes("raw/node-feat", graphs.ATOM_CODES, atoms.sum()),
        "edges": folder.numbers("raw/edge", 2, bonds.sum()),
        "bonds": folder.codes("raw/edge-feat", graphs.BOND_CODES, bonds.sum()),
    }
    test = folder.numbers("split/scaffold/test", 1)[:, 0]
    is_test = np.isin(np.arange(len(smiles)), test)
    if is_test.sum() != len(test) or is_test.all():
        raise InputError(f"split/scaffold/test.csv in {source.path} does not fit its molecules. {_AGAIN}")
    rejected = []
    for row, molecule in enumerate(chemistry.parsed(smiles), 2):
        scaffolds.add(molecule)
        rejected += [row] * (molecule is None)
    if rejected:
        notes.append(
            f"RDKit rejects the SMILES in these rows of mapping/mol.csv: {listing(rejected, 100)}. "
            "Their graphs are kept, and grouped with the acyclic molecules."
        )
    notes.append("OGB's train and valid splits are dealt to the clients; its test split is scored as `official`.")
    y = np.nan_to_num(labels, nan=graphs.MISSING).astype(np.int8)
    x = graphs.spans(atoms, bonds)
    return chemistry.molecule_dataset(x, y, graph | scaffolds.arrays(), assays, is_test, notes)


def _reader(short: str, description: str, *downloads: Download) -> Reader:
    name = f"ogbg-mol{short}"
    layout = f"OGB's folder ogbg_mol{short}, with raw/, mapping/ and split/, or {short}.zip"
    return Reader(
        name,
        partial(_read, name),
        description,
        "molecule",
        layout,
        downloads,
        scenario="domain-il",
        tier="portability",
        metric="ap",
        origin=f"ogb.stanford.edu ({short}.zip)",
    )


READERS = [
    _reader(
        "pcba",
        "OGB-MolPCBA: 437,929 molecules and 128 assays, in scaffold domains",
        Download(
            "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/pcba.zip",
            "sha256:0bb12da2f3ec8b0bb80564114a6174fad2df6a3a0d3c19470b3a27813a7d4e53",
        ),
    ),
    _reader("tox21", "OGB's Tox21: about 7,800 molecules and 12 assays, in scaffold domains"),
    _reader("bace", "OGB's BACE: 1,513 molecules and one assay, in scaffold domains"),
]
