"""Labels that are not classes, and columns that give the label away."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from hero_flwr.datasets.names import plain
from hero_flwr.datasets.own.table_features import Features
from hero_flwr.datasets.own.table_numbers import parse_number
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.errors import InputError

AS_WRITTEN = "dataset.labels_as_written=true"

_ERROR_VALUE = re.compile(r"#[¡¿]?[^\W\d_][\w/]*[!?]|#n/?[avd]|#{3,}|err:\d{3}|\(blank\)")
_PLACEHOLDER = re.compile(r"[-–—−._?/ ]+")
_WITH_UNIT = re.compile(r"[$€£¥]? ?([-+−]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?) ?(?:[%$€£]|[°a-zµμ/]{1,6})?")
_QUANTITY = re.compile(
    r"(.*_)?(age|price|cost|amount|salary|income|weight|height|length|duration|days|years|temperature|pressure|count)"
    r"(_.*)?"
)
_CLASSES = re.compile(r"(.*_)?(class|classes|category|type|code|id|group|band)")


def placeholders(cells: Sequence[str]) -> set[str]:
    """The labels that stand for none, such as `.` and `#DIV/0!`. Beside other signs such as `+`, a `-` is a class."""
    values = set(cells) - {""}
    errors = {value for value in values if _ERROR_VALUE.fullmatch(plain(value))}
    signs = {value for value in values if _PLACEHOLDER.fullmatch(plain(value))}
    others = values - errors - signs
    return errors | signs if others and all(any(map(str.isalnum, value)) for value in others) else errors


def require_classes(sheet: Sheet, name: str) -> None:
    """Refuse a label that is a measured quantity."""
    counts: Counter[float] = Counter()
    for cell, count in Counter(sheet.columns[name]).items():
        if (number := _quantity(cell)) is None:
            return
        counts[number] += count
    if _is_measured(name, counts.keys(), np.array(list(counts.values()))):
        raise InputError(
            f"{sheet.path}, column {name}, has {len(counts):,} different numbers from {min(counts):g} to "
            f"{max(counts):g}. They look like a measurement and not classes, and regression is not supported. "
            f"Name another dataset.label, or group the values. If each is a class, set {AS_WRITTEN}."
        )


def _quantity(cell: str) -> float | None:
    match = _WITH_UNIT.fullmatch(plain(cell))
    for mark in ("point", "comma"):
        if (number := parse_number(match[1] if match else cell, mark)) is not None:
            return number
    return None


def _is_measured(name: str, values: Collection[float], counts: np.ndarray) -> bool:
    """Grades such as 0, 0.5, 1, 2 and 3 are classes, and so are numbers that count classes from 0 or 1."""
    if not all(value.is_integer() for value in values):
        return len(values) > (20 if _CLASSES.fullmatch(name) else 6)
    if len(values) <= 10 or _CLASSES.fullmatch(name):
        return False
    if _QUANTITY.fullmatch(name):
        return True
    span = max(values) - min(values) + 1
    is_scattered = len(values) > 20 and span > len(values) and (counts <= 2).mean() >= 0.1
    is_scale = min(values) not in (-1, 0, 1) and span <= 2 * len(values) and counts.max() > 2 * counts.min()
    return bool(is_scattered or is_scale)


def label_copies(by_column: dict[str, list[str]], features: Features, y: np.ndarray, label: str) -> list[str]:
    """A warning for each column of few values from which the label can be looked up.

    `by_column` has each column's features. The look-up may make 2% of the mistakes of naming the largest class.
    """
    sizes, warnings = np.bincount(y), []
    if (mistakes := len(y) - sizes.max()) < 5 or len(y) < 20:
        return []
    for name, keys in by_column.items():
        codes = features[name] if name in keys else sum(at * features[key] for at, key in enumerate(keys, 1))
        most = min(len(y) // 5, 3 * len(sizes) if name in keys else len(keys) + 1)
        if len(np.unique(np.asarray(codes)[: 10 * most])) > most:
            continue
        values, ids = np.unique(codes, return_inverse=True)
        if len(values) > most:
            continue
        pairs, counts = np.unique(ids * len(sizes) + y, return_counts=True)
        best = np.zeros(len(values), np.int64)
        np.maximum.at(best, pairs // len(sizes), counts)
        if len(y) - best.sum() <= 0.02 * mistakes:
            warnings.append(
                f"Column {name} determines the label, {label}, in {best.sum():,} of {len(y):,} rows. If it is a copy "
                f"or a consequence of the label, the scores mean nothing: leave it out with dataset.ignore=[{name}]."
            )
    return warnings
