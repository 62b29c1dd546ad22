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
    r"#[¡¿]?[^\W\d_][\w/]*[!?]|#n/?[avd]( .*)?|#getting_data|#{3,}|err:\d{3}|-9{2,}(\.0+)?|"
    r"[(<\[](blank|empty|missing|null|none|na)[)>\]]|not available|no data|\.[a-z]"
)
_DOUBTFUL = re.compile(
    r"unknown|unk|missing|unlabell?ed|tbd|n\. ?[ad]|k\. ?a|not (recorded|applicable|done)|none|nil|undefined|-?inf|"
    r"(.*\b)?(sub-?)?totals?:?|sum|mean|average|median|count|min(imum)?|max(imum)?|sd|std?\.? ?dev|std"
)
_NESTED = re.compile(r"#\w*(list|struct|map)\w*<")
_PLACEHOLDER = re.compile(r"[-–—−._?/* ]+")
_WITH_UNIT = re.compile(r"[<>≤≥$€£¥]?=? ?([-+−]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?) ?(?:[%$€£]|[°a-zµμ/]{1,8}2?)?")
_QUANTITY = re.compile(
    r"(.*_)?(age|price|cost|amount|salary|income|weight|height|length|duration|days|years|temperature|pressure|count|"
    r"score|rate|percent|bmi|los|stay|minutes|hours|weeks|months|sales|quantity|pulse|temp|dose|distance|visits|deaths)(_.*)?"
)
_CLASSES = re.compile(r"(.*_)?(class|classes|category|type|code|id|group|band|diagnosis|dx|icd_?\d*)")


def placeholders(cells: Sequence[str]) -> set[str]:
    """The labels that stand for none, such as `.` and `#DIV/0!`. Beside other signs such as `+`, a `-` is a class."""
    values = set(cells) - {""}
    errors = {value for value in values if value == "NaT" or _ERROR_VALUE.fullmatch(plain(value))}
    signs = {value for value in values if _PLACEHOLDER.fullmatch(plain(value))}
    others = values - errors - signs
    return errors | signs if others and all(any(map(str.isalnum, value)) for value in others) else errors


def require_classes(sheet: Sheet, name: str) -> None:
    """Refuse a label that is a measured quantity, or one of Parquet's nested values."""
    if _NESTED.match(sheet.columns[name][0]):
        raise sheet.error(name, 0, "is not one class. If it lists labels, set \"dataset.label_separator='|'\".")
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
    if not _have_unit(set(labels)) and not _is_measured(name, values, np.array([counts[value] for value in values])):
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


def _have_unit(labels: set[str]) -> bool:
    """Whether many numbers have the same sign or word beside them, as `$20` and `12 days` do."""
    units = {re.sub(r"[-+0-9., ]", "", label) for label in labels}
    return len(labels) > 10 and len(units) == 1 and bool(re.fullmatch(r"[%$€£¥]|\D{2,}", units.pop()))


def _is_measured(name: str, values: Sequence[float], counts: np.ndarray) -> bool:
    """Grades such as 0, 0.5, 1, 2 and 3 are classes, and so are numbers that count classes from 0 or 1."""
    if not all(value.is_integer() for value in values):
        return len(values) > (20 if _CLASSES.fullmatch(name) else 6)
    if len(values) <= 10 or _CLASSES.fullmatch(name):
        return False
    if _QUANTITY.fullmatch(name):
        return True
    span = max(values) - min(values) + 1
    room = 1.1 if min(values) in (0, 1) else 1  # a small table may lack a few of many classes
    is_scattered = len(values) > 20 and span > room * len(values) and (counts <= 2).mean() >= 0.1
    is_scale = min(values) not in (-1, 0, 1) and span <= 2 * len(values) and counts.max() > 2 * counts.min()
    steps = np.diff(values)
    is_rounded = len(values) > 20 and steps.min() > 1 and (steps == steps.min()).mean() > 0.5  # 500, 1000, 1500
    return bool(is_scattered or is_scale or is_rounded or _is_bell(counts))


def _is_bell(counts: np.ndarray) -> bool:
    """Whether neighbouring numbers are about as common as each other, and both extremes are rare."""
    if max(counts[0], counts[-1]) > counts.max() / 4:
        return False
    return bool(np.abs(np.diff(counts)).mean() < 0.75 * counts.std())


def doubtful_classes(name: str, class_names: Sequence[str], y: np.ndarray) -> list[str]:
    """Warnings of classes that could as well be a measurement, a missing label or a summary of other rows."""
    sizes, numbers = np.bincount(y), list(map(_quantity, class_names))
    codes = _codes_for_none(class_names)
    warnings = [
        f"Column {name} has the class {value!r} in {size:,} rows. If those are not samples of a class, "
        f"set dataset.missing_markers=[{value}] and dataset.missing=drop. If they are, set {AS_WRITTEN}."
        for value, size in zip(class_names, sizes.tolist(), strict=True)
        if size < len(y) / 10 and (value in codes or _DOUBTFUL.fullmatch(plain(value)))
    ]
    values = [number for number in numbers if number is not None]
    if len(values) == len(numbers) > 2 and not _CLASSES.fullmatch(name):
        is_uneven = len(values) > 10 and sizes.max() > 5 * sizes.min()
        if is_uneven or any(value % 1 and (value % 0.5 or value > 10) for value in values):
            warnings.append(
                f"Column {name} has {len(values):,} numbers from {min(values):g} to {max(values):g}, and each is taken "
                f"as a class. If they are a count or a measurement, regression is not supported: group the values. "
                f"If they are classes, set {AS_WRITTEN}."
            )
    return warnings


def _codes_for_none(class_names: Sequence[str]) -> set[str]:
    """Such as -1 or 99, where the other classes are 0, 1 and 2."""
    codes = {name for name in class_names if re.fullmatch(r"-[19]|9{2,}", name)}
    others = set(class_names) - codes
    return codes if len(others) > 1 and all(len(name) == 1 and name.isdecimal() for name in others) else set()
