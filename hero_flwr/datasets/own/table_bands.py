"""Categories that are written with digits, such as the age bands `18-24` and `65+`."""

import itertools
import re
from collections.abc import Collection

from hero_flwr.datasets.names import plain

_AMOUNT = r"[$€£]? ?(\d+(?:[.,]\d+)*) ?(k\b)?"
_UNIT = r" ?[a-z%€/ ]{0,12}"
_RANGE = re.compile(rf"[\[(]?{_AMOUNT}{_UNIT}?(?:[-–—]|to|, |\.\.) ?<?{_AMOUNT}[\])]?{_UNIT}")
_FROM = re.compile(rf"{_AMOUNT}{_UNIT}(?:\+|plus|(?:and|or|&) (?:over|more|older|above|up)){_UNIT}")
_BOUND = re.compile(rf"(?:[<>]=?|[≤≥]) ?{_AMOUNT}{_UNIT}|{_AMOUNT}{_UNIT}(?:and|or) (?:under|less|younger|below)")
_ORDINAL = re.compile(rf"\d+(?:st|nd|rd|th){_UNIT}")


def are_bands(words: Collection[str], numbers: Collection[float]) -> bool:
    """Whether a column's distinct `words` and plain `numbers` are the steps of one scale.

    Ranges must rise and not overlap, which dates and scores do not. `<5` among numbers is a censored measurement.
    """
    ranges, open_ended, bounds = [], 0, 0
    for word in map(plain, words):
        if match := _RANGE.fullmatch(word):
            ranges.append((_value(match[1], match[2]), _value(match[3], match[4])))
        elif _FROM.fullmatch(word) or _ORDINAL.fullmatch(word):
            open_ended += 1
        elif _BOUND.fullmatch(word):
            bounds += 1
        elif re.match(r"\W*\d|#", word):
            return False
    if len(numbers) > 10 or any(number % 1 for number in numbers) or any(low >= high for low, high in ranges):
        return False
    steps = sorted({*ranges, *((number, number) for number in numbers)})
    if any(before[1] > after[0] for before, after in itertools.pairwise(steps)):
        return False
    return bool(ranges or open_ended or (bounds > 1 and not numbers))


def _value(digits: str, thousands: str | None) -> float:
    whole, _, rest = re.sub(r",(?=\d{3}\b)", "", digits).replace(",", ".").partition(".")
    return float(f"{whole}.{rest.replace('.', '')}") * (1000 if thousands else 1)
