"""DataFrames as the file that the `dataframe` reader takes: each column's kind, and its cells as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hero_flwr import files
from hero_flwr.api.data_objects.arrays import labels_of
from hero_flwr.api.data_objects.kinds import is_a, is_frame
from hero_flwr.api.data_objects.storage import store_json
from hero_flwr.datasets.own.table_sheet import column_name
from hero_flwr.errors import InputError, listing

Label = str | list[str] | None
"""The column of classes, or the columns of multi-label data."""

LABEL = "label"
_KINDS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean"), "number"),
    **dict.fromkeys(("string", "empty"), "text"),
    "categorical": "category",
}


def label_of(y: Any) -> Label:
    """The columns that `y` becomes in `with_labels`."""
    shape: Sequence[int] = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return LABEL
    return list(map(str, y.columns)) if is_frame(y) else [f"{LABEL}_{number}" for number in range(shape[1])]


def share_no_column(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    return not {column_name(str(name)) for name in one.columns} & {column_name(str(name)) for name in other.columns}


def with_labels(x: pd.DataFrame, y: Any, origin: str, label: Label) -> pd.DataFrame:
    """One table from the pair (x, y)."""
    labels, names = labels_of(y, origin), _names(label or LABEL)
    if len(labels) != len(x):
        raise InputError(f"{origin} has {len(x)} rows and {len(labels)} labels. Give one label for each row.")
    if labels.size != len(x) * len(names):
        raise InputError(f"{origin} has labels of shape {labels.shape}. List a name for each column as label=.")
    if is_frame(y) and len(names) > 1 and list(map(str, y.columns)) != names:
        raise InputError(f"{origin}: y has the columns {listing(list(y.columns))}, not {listing(names)}. Align them.")
    if (is_frame(y) or is_a(y, "pandas", "Series")) and not y.index.equals(x.index):
        raise InputError(f"{origin}: x and y have different indexes. Align them, or pass y.to_numpy().")
    taken = {column_name(str(name)) for name in x.columns} & {
        *map(column_name, names),
        column_name(str(getattr(y, "name", ""))),
    }
    if taken:
        raise InputError(f"{origin}: x has the label's column, {taken.pop()}. Drop it, or pass x alone with label=.")
    return x.assign(**dict(zip(names, labels.reshape(len(x), -1).T, strict=True)))


def _names(label: Label) -> list[str]:
    return [label] if isinstance(label, str) else label or []


def save(train: Sequence[pd.DataFrame], test: pd.DataFrame | None, label: Label, names: list[str] | None) -> str:
    """`names` are the classes' names, if the labels are numbers that stand for them."""
    first, *others = tables = [_columns(frame, label) for frame in (*train, *([] if test is None else [test]))]
    for table in others:
        if odd := sorted(first.keys() ^ table.keys()):
            raise InputError(f"Only one split of dataset= has the columns {listing(odd)}. Give both the same.")
    content: dict[str, Any] = {"format": files.FORMAT, "class_names": names, "columns": {}}
    content["train"] = None if test is None else sum(map(len, train))
    for name in first:
        parts = [table[name] for table in tables]
        kinds = {part["kind"] for part in parts if any(part["cells"])} or {"text"}
        if len(kinds) > 1 and kinds != {"category", "text"}:
            kinds = {" and ".join(sorted(kinds))}
        joined = {key: [value for part in parts for value in part[key]] for key in ("cells", "categories")}
        content["columns"][name] = {"kind": min(kinds), "header": parts[0]["header"], **joined}
    return store_json("dataframe", content)


def partitioner_columns(train: Sequence[pd.DataFrame]) -> dict[str, list[Any]]:
    frame = pd.concat(train).astype(object)
    return {str(name): values.where(values.notna(), None).tolist() for name, values in frame.items()}


def _columns(frame: pd.DataFrame, label: Label) -> dict[str, dict[str, Any]]:
    """Rows count by position. The index is no feature, and is not stored."""
    if frame.columns.nlevels > 1 or frame.empty:
        raise InputError("The table must have at least one row, and one level of column names.")
    columns: dict[str, dict[str, Any]] = {}
    for header, values in frame.items():
        name = column_name(str(header))
        if name in columns or not name:
            raise InputError(f"The table's column {header!r} needs a name of its own, whatever its case. Rename it.")
        is_label = isinstance(label, str) and name == column_name(label)
        if is_label:
            values = _classes(values)
        kind = pd.api.types.infer_dtype(values if values.dtype == "category" else values.dropna())
        kind = _KINDS.get(kind, kind)
        cells = [
            "" if is_gap else str(int(value) if kind == "number" and not is_label and _is_truth(value) else value)
            for value, is_gap in zip(values.tolist(), values.isna().tolist(), strict=True)
        ]
        categories = [str(value) for value in values.cat.categories.tolist()] if kind == "category" else []
        columns[name] = {"kind": kind, "header": str(header), "cells": cells, "categories": categories}
    if (absent := [name for name in _names(label) if column_name(name) not in columns]) or not label:
        problem = f"has no column {absent[0]}" if absent else "needs label="
        raise InputError(
            f"The table {problem}. Name the column of classes, one of: {listing(list(frame.columns), 30)}."
        )
    return columns


def _is_truth(value: Any) -> bool:
    return str(value) in ("True", "False")


def _classes(values: pd.Series) -> pd.Series:
    """Pandas keeps integers with gaps as floats, so those are accepted."""
    known = values.dropna()
    if len(known) and pd.api.types.is_list_like(known.iloc[0]) and set(known.map(np.size)) != {1}:
        raise InputError(
            f"The table's column {values.name} holds lists. For multi-label data, join each with .str.join('|') and "
            "set dataset__label_separator='|', or list columns of 0 and 1 as label=."
        )
    if values.dtype.kind == "f" and len(known) < len(values) and (known % 1 == 0).all():
        return values.astype("Int64")
    if values.dtype != "category":
        labels_of(known.tolist(), f"The table's column {values.name}")
    return values
