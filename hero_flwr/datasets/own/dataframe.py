"""A table that was passed from Python. Its columns have types, so nothing is guessed from how a cell looks."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hero_flwr import files
from hero_flwr.config import setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.names import plain
from hero_flwr.datasets.own import table
from hero_flwr.datasets.own.table_bands import are_bands
from hero_flwr.datasets.own.table_features import MAX_CATEGORIES, missing_markers, refuse_columns, with_hint
from hero_flwr.datasets.own.table_numbers import parse_number
from hero_flwr.datasets.own.table_options import TableOptions
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.errors import InputError

NAME = Path("The table")
"""What messages call the data, in place of a file that the user never saw."""
SPLIT = "train or test"
"""The column that joins a pair of tables. No name from `column_name` has spaces, so it is not one of the user's."""


class FrameOptions(TableOptions):
    missing: Literal["mean", "drop", "error"] = setting(
        "error", "A missing value is filled with the training mean, drops its row, or is an error."
    )
    missing_markers: list[str] | None = setting([], "What stands for a missing value, besides NaN, None and ''.")
    skip_rows: list[int] = setting([], "Rows to leave out, by their position from 0.")


class _TypedSheet(Sheet):
    def column(self, key: str, wanted: str) -> str:
        return wanted if wanted == SPLIT else super().column(key, wanted)


def read(source: Source) -> Dataset:
    """The file has `columns`, each with a `kind` and `cells` of text, and may have `train` and `class_names`."""
    options: FrameOptions = source.options
    content, notes = files.read(source.path), list[str]()
    if "columns" not in content:
        raise InputError(f"{source.path} was not written from a DataFrame. For a CSV file, set dataset.name=table.")
    columns: dict[str, dict[str, Any]] = content["columns"]
    cells = {name: column["cells"] for name, column in columns.items()}
    count = len(next(iter(cells.values())))
    if (train := content.get("train")) is not None:
        if options.split_column:
            raise InputError("The data comes as a training and a test table. Unset dataset.split_column.")
        cells[SPLIT] = ["train"] * train + ["test"] * (count - train)
        options = options.model_copy(update={"split_column": SPLIT})
    whole = _TypedSheet(NAME, ",", range(count), cells, {name: c.get("header", name) for name, c in columns.items()})
    sheet = whole.only((~np.isin(np.arange(count), options.skip_rows)).tolist())
    if not sheet.rows:
        raise InputError("dataset.skip_rows leaves no row of the table. List fewer.")
    sheet, problems = table.samples_only(sheet, options, notes), {}
    features = set(table.feature_columns(sheet, table.roles_of(sheet, options), options, []))
    features = features if options.has_features else set()
    categories = {sheet.column("dataset.categories", name): values for name, values in options.categories.items()}
    for name in columns:
        if name in features and name not in categories:
            try:
                categories |= _categories(sheet, name, columns[name], options)
            except InputError as error:
                problems[name] = with_hint(error, sheet, name)
    refuse_columns(problems, options)
    as_written = options.labels_as_written or bool(content.get("class_names"))
    options = options.model_copy(update={"categories": categories, "decimal": "point", "labels_as_written": as_written})
    dataset = table.from_sheet(sheet, options, notes, columns_as=list(columns), whole=whole, source=source)
    dataset = replace(dataset, given_shape=dataset.x.shape[1:]) if options.has_features else dataset
    if names := content.get("class_names"):  # the labels are their numbers
        ids = np.array([int(name) for name in dataset.class_names])
        dataset = replace(dataset, y=ids[dataset.y], class_names=names)
    return dataset


def _categories(sheet: Sheet, name: str, column: dict[str, Any], options: FrameOptions) -> dict[str, list[str]]:
    """The values of a column that becomes one feature for each, and nothing for a column of numbers."""
    kind, cells, markers = column["kind"], sheet.columns[name], missing_markers(options)
    leave = f"or leave it out with dataset.ignore=[{name}]"
    values = [value for value in dict.fromkeys([*column["categories"], *cells]) if plain(value) not in markers]
    if kind == "number":
        if name.startswith("unnamed:") and options.features is None:
            raise InputError(f"The table's column {name} looks like a saved index. Rename it, {leave}.")
        return {}
    if kind not in ("text", "category"):
        raise InputError(
            f"The table's column {name} holds {kind} values, and a feature is a number or a category. "
            f"Convert it, {leave}."
        )
    if not values:
        raise InputError(f"The table's column {name} has no values. Fill it in, {leave}.")
    numbers = {value: number for value in values if (number := parse_number(value, "point")) is not None}
    if kind == "text" and numbers and not are_bands(set(values) - numbers.keys(), set(numbers.values())):
        raise InputError(
            f"The table's column {name} holds numbers as text, such as {next(iter(numbers))!r}. "
            f"Convert it with pandas.to_numeric or astype('category'), {leave}."
        )
    if kind == "text" and len(values) > min(MAX_CATEGORIES, max(5, len(cells) // 2)):
        raise InputError(
            f"The table's column {name} has {len(values):,} different texts, so it is free text and not a category. "
            f"Turn it into numbers, such as token ids or embeddings, {leave}."
        )
    spellings: dict[str, str] = {}
    for value in values:
        if (first := spellings.setdefault(plain(value), value)) != value:
            raise InputError(
                f"The table's column {name} has {first!r} and {value!r}, which would be one category. "
                "Spell them alike, or rename one."
            )
    return {name: values}


READERS = [
    Reader(
        "dataframe",
        read,
        "A DataFrame that you pass as dataset= in Python",
        "table",
        "the .json file that passing the table in Python writes to the cache",
        options=FrameOptions,
        version=3,
    )
]
