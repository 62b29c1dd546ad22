"""Parquet files and Excel workbooks, as the cells of text that a CSV file of the same table would hold."""

import itertools
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hero_flwr.errors import InputError, listing, suggest

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
MAX_CELLS = 1 << 25
MAX_UNPACKED = 512 << 20

Rows = list[tuple[int, list[str]]]

_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_DAMAGED_WORKBOOK = (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, ValueError, TypeError, OSError)


def read_parquet(path: Path, decimal: str | None, separator: str | None = None) -> tuple[list[str], list[list[str]]]:
    """The columns' names, and their cells. A pandas index without a name has the name ''.

    With a `separator`, a list of names or integers becomes one cell of them.
    """
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names, facts, size = file.schema_arrow.names, file.metadata, 0
            stored = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
            _require_room(path, facts.num_rows * len(names), stored)
            columns: list[list[str]] = [[] for _ in names]
            for batch in file.iter_batches(4096, use_threads=False):
                _require_room(path, 0, size := size + batch.nbytes)
                for cells, values in zip(columns, batch.columns, strict=True):
                    cells += _arrow_cells(values, decimal, separator)
    except PermissionError:
        raise
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Copy or save it again.") from None
    return [re.sub(r"^__index_level_\d+__$", "", name) for name in names], columns


def _arrow_cells(values: Any, decimal: str | None, separator: str | None) -> list[str]:
    from pyarrow import types

    values = values.dictionary_decode() if types.is_dictionary(values.type) else values
    if types.is_floating(values.type) or types.is_decimal(values.type):
        return ["" if c in (None, "nan") else _number(c, decimal) for c in values.cast("string").to_pylist()]
    if types.is_temporal(values.type):
        unit = f" {values.type.unit}" if types.is_duration(values.type) else ""
        return [cell + unit if cell else "" for cell in values.cast("string").to_pylist()]
    is_list = types.is_list(values.type) or types.is_large_list(values.type)
    if separator and is_list and str(values.type.value_type).endswith(("string", "int32", "int64")):
        return ["NA" if items is None else separator.join(map(str, items)) for items in values.to_pylist()]
    if types.is_nested(values.type):
        return [f"#{values.type}"[:60]] * len(values)  # refused like a spreadsheet's error value, unless it is ignored
    return [_text(value, decimal) for value in values.to_pylist()]


def read_workbook(
    path: Path, wanted: str | None, has_table: Callable[[Rows], bool], decimal: str | None, notes: list[str]
) -> Rows:
    """The rows of the sheet `wanted`, or else of the one visible sheet whose first rows `has_table` accepts."""
    with _opened(path, formulas=False) as book:
        sheet = _chosen(path, book.worksheets, wanted, has_table)
        if len(book.worksheets) > 1:
            notes.append(f"Of {len(book.worksheets)} sheets, {sheet.title} is read (dataset.sheet).")
        rows, gaps = [], set()
        for number, cells in _cells(path, sheet):
            rows.append((number, [_text(cell.value, decimal) for cell in cells]))
            gaps |= {cell.coordinate for cell in cells if _is_gap(cell)}
    if gaps:
        _require_results(path, sheet.title, gaps)
    width = max((len(cells) for _, cells in rows), default=0)
    rows = [row for row in rows if any(row[1])]
    _require_room(path, width * len(rows), 0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


@contextmanager
def _opened(path: Path, formulas: bool) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles and such that it skips
            _require_room(path, 0, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            with closing(openpyxl.load_workbook(file, True, data_only=not formulas, keep_links=False)) as book:
                yield book
    except (InputError, PermissionError):
        raise
    except _DAMAGED_WORKBOOK as error:
        raise InputError(
            f"{path} cannot be opened as an Excel workbook ({error}). Save it again as .xlsx, without a password."
        ) from None


def _chosen(path: Path, sheets: Sequence[Any], wanted: str | None, has_table: Callable[[Rows], bool]) -> Any:
    by_name = {sheet.title.casefold(): sheet for sheet in sheets}
    if wanted is not None:
        if wanted.casefold() not in by_name:
            names = [sheet.title for sheet in sheets]
            raise InputError(f"dataset.sheet names {wanted}, but {path} has no such sheet. {suggest(wanted, names)}")
        return by_name[wanted.casefold()]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    found = [sheet for sheet in visible if has_table(_head(path, sheet))] or visible
    if len(found) != 1:
        names = [sheet.title for sheet in found or sheets]
        raise InputError(f"{path} has the sheets {listing(names, 30)}. Name one as dataset.sheet.")
    return found[0]


def _head(path: Path, sheet: Any) -> Rows:
    rows = itertools.islice(_cells(path, sheet), 100)
    return [(number, [_text(cell.value, None) for cell in cells]) for number, cells in rows]


def _cells(path: Path, sheet: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        _require_room(path, count := count + max(1, len(cells)), 0)
        yield number, cells


def _is_gap(cell: Any) -> bool:
    """Whether the file has this cell but no value for it. A formula whose result is empty text has another type."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _require_results(path: Path, title: str, gaps: set[str]) -> None:
    """Formulas are never computed here, and one without a stored result must not pass for a missing value."""
    with _opened(path, formulas=True) as book:
        for _, cells in _cells(path, book[title]):
            for cell in cells:
                if cell.data_type == "f" and cell.coordinate in gaps:
                    raise InputError(
                        f"{path}, cell {cell.coordinate}, has a formula whose result is not stored. "
                        "Open the workbook in Excel or LibreOffice, and save it."
                    )


def _text(value: Any, decimal: str | None) -> str:
    if isinstance(value, float):
        return _number(repr(value), decimal)
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()


def _number(text: str, decimal: str | None) -> str:
    """With the mark of numbers that are stored as text, and with a fourth decimal where three would be ambiguous."""
    text += "0" * bool(_LIKE_THOUSANDS.fullmatch(text))
    return text.replace(".", ",") if decimal == "comma" else text


def _require_room(path: Path, cells: int, size: int) -> None:
    if cells > MAX_CELLS or size > MAX_UNPACKED:
        raise InputError(
            f"{path} holds more than the limit of {MAX_CELLS:,} cells or {MAX_UNPACKED >> 20} MiB unpacked. "
            "Use a part of it."
        )
