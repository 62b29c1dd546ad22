"""Rows of subtotals. `Total` and `average` can be real values too, so a row counts only if its numbers add up."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hero_flwr.datasets.own.table_numbers import parse_number, parse_plain_column
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.errors import InputError, listing

CHECKED_ROWS = 20
CHECKED_COLUMNS = 8
"""The arithmetic is checked in this many of the rows that have a word, and in this many of their numbers."""

_SUMS = (
    r"(?:(?:sub|grand|sous)[- ]?)?tota(?:ls?|le|al)|sum|suma|somm[ae]|\w*summ[ae]|gesamt\w*|ergebnis|toplam|razem|"
    r"итого|всего|小计|合计|总计|小計|合計|총계|합계"
)
_WORD = re.compile(rf"\b({_SUMS}|all|overall|σ|average|avg|mean|mittelwert|moyenne|promedio)\b", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_eE]")


def without_totals(sheet: Sheet, notes: list[str]) -> Sheet:
    worded = _worded_rows(sheet)
    is_total, doubtful = np.zeros(len(sheet.rows), bool), []
    for (name, word), rows in worded.items():
        others = np.zeros(len(sheet.rows), bool)
        others[[at for (column, _), found in worded.items() if column == name for at in found]] = True
        checks = [_check(sheet, rows[:CHECKED_ROWS], others, mark) for mark in _marks(sheet, rows[:CHECKED_ROWS])]
        if max(adds_up for adds_up, _ in checks) >= 0.8:
            is_total[rows] = True
        elif re.fullmatch(_SUMS, word) and len(rows) < len(sheet.rows) / 5 and min(odd for _, odd in checks) > 0.5:
            doubtful.append((name, rows))
    for name, rows in doubtful:
        if numbers := [sheet.rows[at] for at in rows if not is_total[at]]:
            raise InputError(
                f"{sheet.path}, {sheet.place(name, rows[0])} looks like a total, but is not the sum of the rows above. "
                f"Leave such rows out with dataset.skip_rows=[{listing(numbers, 50).replace(', ', ',')}], "
                "or set dataset.keep_totals=true if they are samples."
            )
    if not is_total.any():
        return sheet
    numbers = np.array(sheet.rows)[is_total].tolist()
    notes.append(f"Rows left out as subtotals: {listing(numbers)}. dataset.keep_totals=true keeps them.")
    return sheet.only((~is_total).tolist())


def _worded_rows(sheet: Sheet) -> dict[tuple[str, str], list[int]]:
    """The positions of the rows in which a short cell has a word such as `total`, by column and word."""
    found = defaultdict(list)
    for name, cells in sheet.columns.items():
        if _LETTER.search("".join(cells)):
            words = {cell: match[1].lower() for cell in set(cells) if len(cell) < 50 and (match := _WORD.search(cell))}
            for at, cell in enumerate(cells if words else ()):
                if cell in words:
                    found[name, words[cell]].append(at)
    return found


def _marks(sheet: Sheet, rows: Sequence[int]) -> list[str]:
    """The decimal marks under which `rows` have the most numbers."""
    cells = [column[at] for column in sheet.columns.values() for at in rows]
    counts = {mark: sum(parse_number(cell, mark) is not None for cell in cells) for mark in ("point", "comma")}
    return [mark for mark, count in counts.items() if count == max(counts.values())]


def _check(sheet: Sheet, rows: Sequence[int], worded: np.ndarray, mark: str) -> tuple[float, float]:
    """The share of `rows` that summarise other rows, and the share with a number beyond those of all samples."""
    agree, numbers, beyond = np.zeros((3, len(rows)))
    numeric = [cells for cells in sheet.columns.values() if any(parse_number(cells[at], mark) for at in rows)]
    end = rows[-1] + 10_000
    for cells in numeric[:CHECKED_COLUMNS]:
        values = _numbers(cells[:end], mark)
        samples = np.where(worded[:end], np.nan, values)
        largest = np.abs(samples[np.isfinite(samples)]).max(initial=0)
        for number, at in enumerate(rows):
            if np.isfinite(values[at]):
                blocks = (samples[start:stop] for start, stop in _blocks(rows, number, worded[:end]))
                numbers[number] += 1
                agree[number] += any(_summarises(cells[at], values[at], block) for block in blocks)
                beyond[number] += abs(values[at]) > 1.5 * largest
    return float(((agree > 0) & (agree >= numbers / 2)).mean()), float((beyond > 0).mean())


def _numbers(cells: Sequence[str], mark: str) -> np.ndarray:
    quick = parse_plain_column(cells, mark)
    return np.array([parse_number(cell, mark) for cell in cells], np.float64) if quick is None else quick


def _blocks(rows: Sequence[int], number: int, worded: np.ndarray) -> Iterator[tuple[int, int]]:
    """What a row may summarise: all above it, or the rows back to the last total, or those down to the next."""
    at = rows[number]
    yield 0, at
    yield rows[number - 1] if number else 0, at
    yield int(np.flatnonzero(worded[:at]).max(initial=0)), at
    yield at, at + 1 + int(np.flatnonzero(worded[at + 1 :]).min(initial=len(worded)))


def _summarises(cell: str, value: float, block: np.ndarray) -> bool:
    """Up to the rounding of the cell's last digit."""
    block = block[np.isfinite(block)]
    if len(block) < 2 or not block.any():
        return False
    digits, _, exponent = cell.lower().partition("e")
    decimals = re.search(r"[.,]([0-9]+)$", digits)
    last_digit = min(parse_number(exponent, "point") or 0, 0) - (len(decimals[1]) if decimals else 0)
    rounding = 0.51 * 10.0**last_digit + 1e-6 * abs(value)
    if abs(value - block.sum()) <= rounding * (np.sqrt(len(block)) if decimals else 1):
        return True
    return bool(rounding < 0.02 * block.std() and abs(value - block.mean()) <= rounding)
