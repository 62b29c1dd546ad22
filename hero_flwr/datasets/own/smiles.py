"""A user's CSV or TSV file of molecules: a column of SMILES, and a column for each assay."""

from collections import Counter
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from hero_flwr.config import setting
from hero_flwr.datasets import chemistry, graphs
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.listings import only_file
from hero_flwr.datasets.names import natural_sorted, numbered, plain
from hero_flwr.datasets.own.table import ENDINGS, given_split, unify_spellings
from hero_flwr.datasets.own.table_features import missing_markers
from hero_flwr.datasets.own.table_multilabel import binary_label
from hero_flwr.datasets.own.table_options import SheetOptions, one_or_several
from hero_flwr.datasets.own.table_sheet import Sheet, read_sheet
from hero_flwr.errors import InputError, listing


class SmilesOptions(SheetOptions):
    smiles_column: str = setting("smiles", "The column that holds each row's molecule.")
    assays: list[str] | None = setting(None, "The columns to predict. Default: every column of 0s and 1s.")
    invalid: Literal["drop", "error"] = setting("drop", "A SMILES that RDKit rejects drops its row, or is an error.")

    @field_validator("assays", mode="before")
    @classmethod
    def _several_assays(cls, value: Any) -> Any:
        value = one_or_several(value)
        return list(map(str, value)) if isinstance(value, list) else value  # an assay may be named by a number

    @property
    def anchor(self) -> tuple[str, str]:
        return "dataset.smiles_column", self.smiles_column


def read(source: Source) -> Dataset:
    options: SmilesOptions = source.options
    notes: list[str] = []
    sheet = read_sheet(only_file(source, ENDINGS), options, notes)
    wanted = {role: getattr(options, f"{role}_column") for role in ("smiles", "client", "domain", "split")}
    roles = {role: sheet.column(f"dataset.{role}_column", name) for role, name in wanted.items() if name}
    labels = _assays(sheet, set(roles.values()), options, notes)
    kept, x, graph = _molecules(sheet, roles["smiles"], options, notes)
    sheet = sheet.only(kept)
    groups = {}
    for role in roles.keys() & {"client", "domain"}:
        if "" in (cells := sheet.columns[roles[role]]):
            raise sheet.error(roles[role], cells.index(""), f"gives no {role}. Fill it in, or set dataset.skip_rows.")
        groups[role] = numbered(unify_spellings(sheet, roles[role], options, notes))
    is_test = given_split(sheet, roles.get("split"), notes)
    y = np.stack(list(labels.values()), axis=1)[kept]
    is_test = np.zeros(len(y), bool) if is_test is None else is_test
    return chemistry.molecule_dataset(x, y, graph, list(labels), is_test, notes, **groups)


def _assays(sheet: Sheet, taken: set[str], options: SmilesOptions, notes: list[str]) -> dict[str, np.ndarray]:
    """Each assay's labels, in the order of their names, so that sites agree whatever the order in their files."""
    asked = [sheet.column("dataset.assays", name) for name in options.assays or ()]
    ignored = {sheet.column("dataset.ignore", name) for name in options.ignore}
    markers, labels, others = missing_markers(options), {}, []
    for name in natural_sorted(set(asked or sheet.columns.keys() - taken) - ignored):
        cells = sheet.columns[name]
        counts = Counter(cells)
        values = {cell: binary_label(plain(cell), markers) for cell in counts}
        odd = [cell for cell, value in values.items() if value is None]
        known = sum(counts[cell] for cell, value in values.items() if value in (0, 1))
        if not odd and (known or asked):
            labels[name] = np.array([values[cell] for cell in cells], np.int8)
        elif asked or known > sum(counts[cell] for cell in odd) or (known and len(odd) <= 2):
            raise sheet.error(
                name,
                cells.index(odd[0]),
                "is not 0, 1 or empty, and regression is not supported. Correct it, "
                "list it in dataset.missing_markers, or leave the column out with dataset.ignore.",
            )
        else:
            others.append(name)
    if not any((values != graphs.MISSING).any() for values in labels.values()):
        raise InputError(
            f"{sheet.path} has no assay. It needs a column of 1 (active), 0 (inactive) and empty cells. "
            "Regression is not supported, so turn a measurement into these with a threshold."
        )
    if others:
        notes.append(f"Columns left out, since they do not hold 0s and 1s: {listing(others, 30)}.")
    return labels


def _molecules(
    sheet: Sheet, name: str, options: SmilesOptions, notes: list[str]
) -> tuple[list[bool], np.ndarray, graphs.Graph]:
    """Which rows hold a molecule, and the `x` and the graph of those."""
    encoder, scaffolds, kept = chemistry.Encoder(), chemistry.Scaffolds(), []
    for molecule in chemistry.parsed(sheet.columns[name]):
        kept.append(molecule is not None and encoder.add(molecule))
        if kept[-1]:
            scaffolds.add(molecule)
    rejected = [row for row, is_kept in zip(sheet.rows, kept, strict=True) if not is_kept]
    if not any(kept) or (rejected and options.invalid == "error"):
        fix = "or set dataset.invalid=drop" if any(kept) else "or check dataset.smiles_column: no row has one"
        problem = f"is not a SMILES that RDKit accepts, of at most {chemistry.MAX_SMILES:,} characters"
        raise sheet.error(name, kept.index(False), f"{problem}. Correct it, {fix}.")
    if rejected:
        notes.append(f"Rows left out, since their SMILES is empty or RDKit rejects it: {listing(rejected, 100)}.")
    if repeats := sum(kept) - len({cell for cell, is_kept in zip(sheet.columns[name], kept, strict=True) if is_kept}):
        notes.append(f"{repeats:,} rows repeat an earlier SMILES, so a molecule may be both trained and tested on.")
    return kept, encoder.spans(), encoder.arrays() | scaffolds.arrays()


READERS = [
    Reader(
        "smiles",
        read,
        "Your own CSV or TSV file of SMILES and assays, in scaffold domains",
        "molecule",
        "a CSV or TSV file with a column smiles and a column of 0, 1 and empty cells for each assay",
        options=SmilesOptions,
        scenario="domain-il",
        metric="ap",
    )
]
