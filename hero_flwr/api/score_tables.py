"""From a user's table of scores, in any of its forms, to columns of numbers."""

import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hero_flwr.datasets.own.table_numbers import parse_number
from hero_flwr.datasets.own.table_options import SheetOptions
from hero_flwr.datasets.own.table_sheet import column_name, read_sheet
from hero_flwr.errors import InputError, listing

REQUIRED = ("stage", "client", "task", "score")
COLUMNS = (*REQUIRED, "samples", "round")
"""In the order of a tuple."""
_TOPS = {"percent": 100, "fraction": 1, None: 100}
_LARGEST_COUNT = 2**53
_ADVICE_ON_SETTINGS = re.compile(r",? or (set|leave the row out with) dataset\.\w+.*| Set dataset\.delimiter\.")


class _ScoreSheet(SheetOptions):
    @property
    def anchor(self) -> tuple[str, str]:
        return "hero_flwr.score", "score"


def read(table: Any, unit: str | None, needs_unit: bool) -> pd.DataFrame:
    """The rows of the test split, indexed by how a message names each. A missing score is NaN."""
    if unit not in [*_TOPS]:
        raise InputError(f'unit={unit!r} is not known. Pass unit="percent" or unit="fraction".')
    cells = _from_file(table) if isinstance(table, Path) else _from_memory(table)
    if lacking := [name for name in REQUIRED if name not in cells]:
        raise InputError(
            f"The table lacks the column {listing(lacking)}; it has {listing(list(cells), 20) or 'none'}. "
            f"It needs {listing(REQUIRED)}."
        )
    if "split" in cells:
        cells = cells[[str(split).lower() == "test" for split in cells["split"]]]
    if cells.empty:
        raise InputError("The table has no rows of test scores. Add one for each stage, client and task.")
    rows = pd.DataFrame(index=cells.index)
    for name in (name for name in COLUMNS if name != "score" and name in cells):
        rows[name] = [_count(cell, f"{place}, column {name}") for place, cell in cells[name].items()]
    rows["score"] = _scores(cells["score"], unit, needs_unit)
    if "metric" in cells:
        rows["metric"] = [str(metric).lower() for metric in cells["metric"]]
    return rows


def as_a_run_reads(scores: pd.DataFrame) -> pd.DataFrame:
    """pandas parses decimals a last bit differently from Python, and a run's own figures come through pandas."""
    return pd.read_csv(io.StringIO(scores.to_csv(index=False)))


def _from_file(file: Path) -> pd.DataFrame:
    if not file.is_file():
        raise InputError(f"{file} is not a file. Name a CSV file of scores, such as a run's scores.csv.")
    try:
        sheet = read_sheet(file, _ScoreSheet(), [])
    except InputError as error:  # the reader also offers settings of datasets, which do not apply here
        raise InputError(_ADVICE_ON_SETTINGS.sub(".", str(error)).replace("each sample", "each score")) from None
    return pd.DataFrame(sheet.columns, index=[f"{file}, row {number}" for number in sheet.rows], dtype=object)


def _from_memory(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        frame = table.reset_index(drop=not set(table.index.names) & set(COLUMNS) - set(table.columns))
    elif isinstance(table, Iterable) and not isinstance(table, Mapping | bytes):
        frame = pd.DataFrame([_named(row, number) for number, row in enumerate(table)] or None, dtype=object)
    else:
        raise InputError(
            f"The table is a {type(table).__name__}. Pass a DataFrame, a list of dicts or tuples, or a CSV file."
        )
    if not len(frame):
        raise InputError("The table is empty. Add a row for each stage, client and task.")
    frame.columns = pd.Index([column_name(str(name)) for name in frame.columns])
    if frame.columns.has_duplicates:
        raise InputError(f"The table has two columns named {frame.columns[frame.columns.duplicated()][0]}. Drop one.")
    return frame.set_axis([f"Row {number} (counted from 0)" for number in range(len(frame))])


def _named(row: Any, number: int) -> dict[Any, Any]:
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if isinstance(row, Mapping):
        return dict(row)
    if isinstance(row, Sequence) and not isinstance(row, str) and len(REQUIRED) <= len(row) <= len(COLUMNS):
        return dict(zip(COLUMNS, row, strict=False))
    raise InputError(
        f"Row {number} (counted from 0) is {row!r:.80}. Give a dict, or a tuple (stage, client, task, score), "
        "which samples and round may follow."
    )


def _number(cell: Any) -> float | None:
    """Of a cell that is no text, such as a NumPy scalar or a tensor of one value."""
    if cell is None or cell is pd.NA:
        return math.nan
    try:
        return None if pd.api.types.is_bool(cell) else float(cell)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def _count(cell: Any, place: str) -> int:
    readings = [parse_number(cell, mark) for mark in ("point", "comma")] if isinstance(cell, str) else [_number(cell)]
    whole = {value for value in readings if value is not None and value.is_integer() and 0 <= value < _LARGEST_COUNT}
    if len(whole) != 1:
        raise InputError(f"{place}: {cell!r:.60} is not a plain whole number. Write one such as 0, 1 or 1000.")
    return int(whole.pop())


def _score(cell: Any, place: str) -> float:
    """No score reaches a thousand, so a comma in one is always its decimal mark."""
    if isinstance(cell, str):
        text = cell.strip().removesuffix("%").strip()
        is_missing = text.lower() in ("", "nan", "na", "n/a")
        value = math.nan if is_missing else parse_number(text, "comma" if "," in text else "point")
    else:
        value = _number(cell)
    if value is None:
        raise InputError(f"{place}, column score: {cell!r:.60} is not a number. Write one such as 87.5.")
    return value


def _scores(cells: pd.Series, unit: str | None, needs_unit: bool) -> pd.Series:
    scores = pd.Series([_score(cell, str(place)) for place, cell in cells.items()], cells.index, dtype=float)
    signed = cells[scores.notna()].map(lambda cell: isinstance(cell, str) and "%" in cell).astype(bool)
    if signed.any():
        if unit == "fraction" or not signed.all():
            other = 'unit="fraction" is given' if signed.all() else "other scores have none"
            raise InputError(f"{signed.idxmax()} has a percent sign, but {other}. Give all scores in one unit.")
        unit = "percent"
    if len(outside := scores[(scores < 0) | (scores > _TOPS[unit])]):
        raise InputError(
            f"{outside.index[0]}: the score {outside.iloc[0]} is outside 0 to {_TOPS[unit]}. "
            "Correct it, or check `unit`."
        )
    if unit is None and needs_unit and 0 < scores.max() <= 1:
        raise InputError(
            'No score is above 1, so they look like fractions, and reports are in percent. Pass unit="fraction", '
            'or unit="percent" if they are that low.'
        )
    return scores * 100 if unit == "fraction" else scores
