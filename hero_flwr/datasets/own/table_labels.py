"""Labels that are not classes: placeholders and measurements."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hero_flwr.datasets.names import plain
from hero_flwr.datasets.own.table_numbers import parse_number
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.errors import InputError

AS_WRITTEN = "dataset.labels_as_written=true"

_ERROR_VALUE = re.compile(
    r"#[¡¿]?[^\W\d_][\w/]*[!?]|#n/?[avd]|#{3,}|err:\d{3}|-9{2,}(\.0+)?|"
    r"[(<\[](blank|empty|missing|null|none|na)[)>\]]|not available|no data|\.[a-z]"
)
_DOUBTFUL = re.compile(r"unknown|missing|unlabell?ed|tbd|not recorded|(.*\b)?(sub-?)?totals?:?|sum|mean|average|median")
_PLACEHOLDER = re.compile(r"[-–—−._?/* ]+")
_WITH_UNIT = re.compile(r"[<>≤≥$€£¥]?=? ?([-+−]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?) ?(?:[%$€£]|[°a-zµμ/]{1,8}2?)?")
_QUANTITY = re.compile(
    r"(.*_)?(age|price|cost|amount|salary|income|weight|height|length|duration|days|years|temperature|pressure|count|"
    r"score|rate|percent|bmi|los|stay|minutes|hours|weeks|months|sales|quantity)(_.*)?"
)
_CLASSES = re.compile(r"(.*_)?(class|classes|category|type|code|id|group|band|icd_?\d*)")


def placeholders(cells: Sequence[str]) -> set[str]:
    """The labels that stand for none, such as `.` and `#DIV/0!`. Beside other signs such as `+`, a `-` is a class."""
    values = set(cells) - {""}
    errors = {value for value in values if _ERROR_VALUE.fullmatch(plain(value))}
    signs = {value for value in values if _PLACEHOLDER.fullmatch(plain(value))}
    others = values - errors - signs
    return errors | signs if others and all(any(map(str.isalnum, value)) for value in others) else errors


def require_classes(sheet: Sheet, name: str) -> None:
    """Refuse a label that is a measured quantity."""
    if found := measurement(name, sheet.columns[name]):
        raise InputError(
            f"{sheet.path}, column {name}, {found} "
            f"Name another dataset.label, or group the values. If each is a class, set {AS_WRITTEN}."
        )


def measurement(name: str, labels: Sequence[str]) -> str | None:
    """What to say of labels that look like a measured quantity, or None if they look like classes."""
    counts: Counter[float] = Counter()
    for cell, count in Counter(labels).items():
        if (number := _quantity(cell)) is not None:
            counts[number] += count
    if not counts or counts.total() < 0.8 * len(labels):  # a measurement may have a few such as `not done`
        return None
    values = sorted(counts)
    if not _is_measured(name, values, np.array([counts[value] for value in values])):
        return None
    return (
        f"has {len(counts):,} different numbers from {min(counts):g} to {max(counts):g}. "
        "They look like a measurement and not classes, and regression is not supported."
    )


def _quantity(cell: str) -> float | None:
    match = _WITH_UNIT.fullmatch(plain(cell))
    for mark in ("point", "comma"):
        if (number := parse_number(match[1] if match else cell, mark)) is not None:
            return number
    return None


def _is_measured(name: str, values: Sequence[float], counts: np.ndarray) -> bool:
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
    return bool(is_scattered or is_scale or _is_bell(counts))


def _is_bell(counts: np.ndarray) -> bool:
    """Whether neighbouring numbers are about as common as each other, and both extremes are rare."""
    if max(counts[0], counts[-1]) > counts.max() / 4:
        return False
    return bool(np.abs(np.diff(counts)).mean() < 0.75 * counts.std())


def doubtful_classes(name: str, class_names: Sequence[str], y: np.ndarray) -> list[str]:
    """A warning for each small class whose name could as well mean a missing label or a summary of other rows."""
    return [
        f"Column {name} has the class {value!r} in {size:,} rows. If those are not samples of a class, "
        f"set dataset.missing_markers=[{value}] and dataset.missing=drop. If they are, set {AS_WRITTEN}."
        for value, size in zip(class_names, np.bincount(y).tolist(), strict=True)
        if size < len(y) / 10 and _DOUBTFUL.fullmatch(plain(value))
    ]
