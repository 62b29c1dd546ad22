"""Categories that are written with digits, such as the age bands `18-24` and `65+`, or the answer `1 - poor`."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection

from hero_flwr.datasets.names import plain

QUANTITY = re.compile(r"\W*\d|#|[-+]?inf(inity)?$")
"""Text that is meant as a number, or that stands in for one."""

_AMOUNT = r"[$€£]? ?(\d+(?:[.,]\d+)*) ?(k\b)?"
_UNIT = r" ?(?:[^\W\d_]|[%€/°' ]){0,24}"
_TO = r"(?:[-–—~_]|to|bis|à|, |\.\.)"
_RANGE = re.compile(rf"[\[(]?{_AMOUNT}{_UNIT}?{_TO} ?<?{_AMOUNT}[\])]?({_UNIT})")
_OPEN = re.compile(
    rf"{_AMOUNT}{_UNIT}(?:\+|plus|以上|(?:and|or|&) (?:over|more|older|above|up|higher|greater)){_UNIT}|"
    rf"[\[(]{_AMOUNT}, ?inf[\])]|[\[(]-inf, ?{_AMOUNT}[\])]|\d+(?:st|nd|rd|th){_UNIT}|\d*[1-9]0'?s|\d+-"
)
_BOUND = re.compile(
    rf"(?:[<>]=?|[≤≥]) ?{_AMOUNT}{_UNIT}|{_AMOUNT}{_UNIT}(?:and|or|&) (?:under|less|fewer|younger|below){_UNIT}"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)\b"
_NUMBERED = re.compile(rf"\d{{1,2}}(?:_| ?[-–:=)] ?(?=\D)|\. (?=\D))(?!{_MONTH}).*[^\W\d_].*|\d{{1,2}}_.*[-+].*")
_STAGE = re.compile(r"\d[a-c]\d?")
_COUNTED = re.compile(rf"\d+(?!{_UNIT}{_MONTH}){_UNIT}")


def are_bands(words: Collection[str], numbers: Collection[float]) -> bool:
    """Whether a column's distinct `words` and plain `numbers` are the steps of one scale, or other categories.

    Ranges must rise and not overlap, which dates and scores do not. `<5` among numbers is a censored measurement.
    """
    ranges: defaultdict[str, set[tuple[float, float]]] = defaultdict(set)
    kinds: list[re.Pattern[str] | None] = []
    for word in map(plain, words):
        if match := _RANGE.fullmatch(word):
            low, high = _value(match[1], match[2]), _value(match[3], match[4])
            low *= 1000 if match[4] and low * 1000 < high else 1  # 50-100k
            ranges[match[5].strip().removesuffix("s")].add((low, high))
        elif QUANTITY.match(word):
            kinds.append(next((k for k in (_OPEN, _BOUND, _NUMBERED, _STAGE, _COUNTED) if k.fullmatch(word)), None))
    if None in kinds or len(numbers) > 10 or any(number % 1 for number in numbers):
        return False
    if not all(_rise(steps, numbers) for steps in ranges.values()):
        return False
    if ranges or _OPEN in kinds or kinds.count(_STAGE) > 1:
        return True
    is_among_names = _BOUND not in kinds and 2 * len(kinds) < len(words)  # 4WD, front and rear
    return not numbers and (is_among_names or _NUMBERED in kinds or kinds.count(_BOUND) > 1)


def _rise(ranges: set[tuple[float, float]], numbers: Collection[float]) -> bool:
    steps = sorted({*ranges, *((number, number) for number in numbers)})
    return all(low < high for low, high in ranges) and all(a[1] <= b[0] for a, b in itertools.pairwise(steps))


def _value(digits: str, thousands: str | None) -> float:
    whole, _, rest = re.sub(r"(?<!^0)[,.](?=\d{3}\b)", "", digits).replace(",", ".").partition(".")
    return float(f"{whole}.{rest.replace('.', '')}") * (1000 if thousands else 1)
