"""Numbers as people write them, and which decimal mark a file uses."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from hero_flwr.datasets.own.table_sheet import Sheet

_MARKS = {"point": (".", ","), "comma": (",", ".")}
_FORMS = {
    name: re.compile(
        rf"[-+]?(?=[{mark}]?[0-9])"
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{group} '’])[0-9]{{3}}(?:\1[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for name, (mark, group) in _MARKS.items()
}


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of `1,234.5`, `1 234.5` or `1.2e3` under the decimal mark `point`; None if it has none."""
    if not cell.isascii():
        cell = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in cell)
        cell = cell.replace("−", "-").replace("–", "-")
    match = _FORMS[decimal].fullmatch(cell)
    if not match:
        return None
    return float((cell.replace(match[1], "") if match[1] else cell).replace(",", "."))


def parse_plain_column(cells: Sequence[str], decimal: str) -> np.ndarray | None:
    """What `parse_number` gives, much faster, if every cell is a number without separators; else None."""
    joined = "|".join(cells)
    if re.search(rf"[^-+0-9eE|{_MARKS[decimal][0]}]", joined) or joined.count("|") >= len(cells):
        return None
    try:
        return np.array(joined.replace(",", ".").split("|"), np.float64)
    except ValueError:
        return None


def find_decimal(sheet: Sheet, names: Sequence[str], notes: list[str]) -> tuple[str, str]:
    """The file's decimal mark, and a phrase that says what settled it.

    `0,5` or `1,234.5` settles it. `1,234` does not: it may be a thousand and more, or little over one.
    """
    proofs: dict[str, list[str]] = {"point": [], "comma": []}
    doubts: dict[str, tuple[str, int]] = {}
    for name in names:
        unsettled: dict[str, tuple[str, int]] = {}
        for index, cell in enumerate(sheet.columns[name]):
            if "," in cell or "." in cell:
                fitting = [decimal for decimal in proofs if parse_number(cell, decimal) is not None]
                if len(fitting) == 1:
                    proofs[fitting[0]].append(sheet.place(name, index))
                    break
                if fitting:
                    unsettled.setdefault("comma" if "," in cell else "point", (name, index))
        else:
            doubts = unsettled | doubts
    decimal = max(proofs, key=lambda decimal: len(proofs[decimal]))
    if proofs[decimal]:
        _note_grouping(sheet, names, decimal, notes)
        if decimal in doubts:
            notes.append(f"In {sheet.place(*doubts[decimal])} is read with a decimal {decimal}, like other columns.")
        return decimal, f"as in {proofs[decimal][0]}"
    if "comma" in doubts or (doubts and sheet.delimiter != ","):
        raise sheet.error(
            *(doubts.get("comma") or doubts["point"]),
            "may hold a decimal mark or a thousands separator, and no other cell tells which. "
            "Set dataset.decimal=comma or dataset.decimal=point.",
        )
    if doubts:
        notes.append(f"In {sheet.place(*doubts['point'])} is read with a decimal point (dataset.decimal).")
    return "point", "by default"


def _note_grouping(sheet: Sheet, names: Sequence[str], decimal: str, notes: list[str]) -> None:
    """Point out the first cell that is a thousand times larger than the other decimal mark would make it."""
    group = _MARKS[decimal][1]
    for name in names:
        for index, cell in enumerate(sheet.columns[name]):
            if group in cell and all(parse_number(cell, mark) is not None for mark in _MARKS):
                notes.append(f"In {sheet.place(name, index)} is read with a thousands separator.")
                return
