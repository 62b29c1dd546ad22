"""Several labels for each row of a table, as a matrix of 1, 0 and `MISSING`."""

import re
from collections.abc import Sequence

import numpy as np

from hero_flwr.datasets.base import MAX_CLASSES
from hero_flwr.datasets.graphs import MISSING
from hero_flwr.datasets.names import natural_sorted, plain, trimmed
from hero_flwr.datasets.own.table_features import MAX_VALUES, Features, missing_markers
from hero_flwr.datasets.own.table_leaks import label_copies
from hero_flwr.datasets.own.table_options import TableOptions
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.errors import InputError, listing

CHECKED_LABELS = 30
"""This many labels are compared with every feature."""

_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "active", "positive"), 1),
    **dict.fromkeys(("0", "false", "no", "inactive", "negative"), 0),
}
_NUMBER = re.compile(r"\+?0*([01])(?:[.,]0*)?(?:e[-+]?0+)?")


def binary_label(cell: str, markers: set[str]) -> int | None:
    """1, 0 or `MISSING` for a `plain` cell, and None if it is none of these."""
    if cell in markers or (cell.startswith("-") and re.sub(r"[.,]0+$", "", cell) in markers):  # CheXpert writes -1.0
        return MISSING
    return _WORDS.get(match[1] if (match := _NUMBER.fullmatch(cell)) else cell)


def label_matrix(sheet: Sheet, options: TableOptions, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's labels, and their names."""
    y, names = _from_lists(sheet, options, notes) if options.label_separator else _from_columns(sheet, options)
    if not (y == 1).any():
        raise InputError(f"No row of {sheet.path} has a 1 in {listing(options.labels)}. Check dataset.label.")
    notes.append(f"Each sample has {len(names):,} labels of 0 or 1, so the data is multi-label and scored by AP.")
    if counts := [f"{count:,} of {name}" for name, count in zip(names, (y == MISSING).sum(0), strict=True) if count]:
        notes.append(f"Missing labels are neither trained on nor scored: {listing(counts)}.")
    if (y != MISSING).all() and (y.sum(axis=1) == 1).all():
        notes.append("Every row has exactly one label. To score by accuracy, give its name in a single column.")
    return y, names


def copies_of_labels(by_column: dict[str, list[str]], features: Features, y: np.ndarray, names: list[str]) -> list[str]:
    """`label_copies` for each label, on the rows that have it."""
    warnings = []
    for name, column in zip(names[:CHECKED_LABELS], y.T, strict=False):
        if (known := column != MISSING).any():
            part = {key: values[known] for key, values in features.items()}
            warnings += label_copies(by_column, part, column[known].astype(np.int64), name)
    return warnings


def listed_classes(class_names: Sequence[str]) -> list[str]:
    """A warning if some classes are lists of others, as `edema|mass` is."""
    known = {*class_names, *(name[1:-1].strip("'\"") for name in class_names if name.startswith("["))}
    for separator in "|;,":
        for name in class_names:
            if separator in name and all(part in known for part in _items(name, separator)):
                return [
                    f"The class {name!r} is a list of other classes, and is learnt as one of its own. If a row may "
                    f"have several labels, set \"dataset.label_separator='{separator}'\"."
                ]
    return []


def _from_columns(sheet: Sheet, options: TableOptions) -> tuple[np.ndarray, list[str]]:
    columns, problems = {}, {}
    for wanted in options.labels:
        if (name := sheet.column("dataset.label", wanted)) in columns:
            raise InputError(f"dataset.label lists {wanted} twice. Remove one.")
        try:
            columns[name] = _column(sheet, name, missing_markers(options))
        except InputError as error:
            problems[name] = error
    if problems:
        raise InputError("\n".join(map(str, list(problems.values())[:30])))
    return np.stack(list(columns.values()), axis=1), options.labels


def _column(sheet: Sheet, name: str, markers: set[str]) -> np.ndarray:
    cells = sheet.columns[name]
    values = {cell: binary_label(plain(cell), markers) for cell in dict.fromkeys(cells)}
    if odd := [cell for cell, value in values.items() if value is None]:
        raise sheet.error(
            name,
            cells.index(odd[0]),
            "is not 0, 1, yes, no or empty. Each of several labels is a yes or a no, and regression is not "
            "supported. Correct it, or list it in dataset.missing_markers if it means unknown. For one column of "
            "classes, give dataset.label without brackets.",
        )
    if "" in values and 1 in values.values() and 0 not in values.values():
        raise sheet.error(
            name,
            cells.index(""),
            "would be a missing label, and the column has no 0 at all. Write 0 where it means no, and NA where it "
            "means unknown.",
        )
    return np.array([values[cell] for cell in cells], np.int8)


def _from_lists(sheet: Sheet, options: TableOptions, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    name, markers = sheet.column("dataset.label", options.labels[0]), missing_markers(options) - {""}
    cells = sheet.columns[name]
    known = [cell for cell in dict.fromkeys(cells) if plain(cell) not in markers]
    parts = {cell: _items(cell, options.label_separator or "") for cell in known}
    names = natural_sorted(part for found in parts.values() for part in found)
    if not 2 <= len(names) <= min(MAX_CLASSES, MAX_VALUES // len(cells)):
        raise InputError(
            f"{sheet.path}, column {name}, lists {len(names):,} different labels. It needs from 2 to "
            f"{min(MAX_CLASSES, MAX_VALUES // len(cells)):,}. Check dataset.label and dataset.label_separator."
        )
    spelling: dict[str, str] = {}
    for label in names:
        usual = spelling.setdefault(label if options.similar_names == "keep" else plain(label), label)
        if usual != label and options.similar_names == "error":
            raise InputError(
                f"{sheet.path}, column {name}, has the labels {usual!r} and {label!r}. Spell them alike, "
                "or set dataset.similar_names=merge or keep."
            )
    ids = {key: number for number, key in enumerate(spelling)}
    y = np.zeros((len(cells), len(ids)), np.int8)
    for row, cell in zip(y, cells, strict=True):
        if cell in parts:
            row[[ids[part if options.similar_names == "keep" else plain(part)] for part in parts[cell]]] = 1
        else:
            row[:] = MISSING
    if empty := cells.count(""):
        notes.append(f"{empty:,} rows have an empty cell in column {name}, which means that no label applies.")
    return y, list(spelling.values())


def _items(cell: str, separator: str) -> list[str]:
    """pandas writes a list as `['a', 'b']`."""
    is_bracketed = cell.startswith("[") and cell.endswith("]")
    items = [trimmed(item) for item in (cell[1:-1] if is_bracketed else cell).split(separator)]
    return list(filter(None, (item.strip("'\"") if is_bracketed else item for item in items)))
