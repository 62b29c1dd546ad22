"""Columns that name a row or a person. A model that learns from one scores well without knowing anything."""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from hero_flwr.datasets.own.table_sheet import Sheet, column_name

MANY_ROWS = 50
"""In fewer rows, the values of a real feature may all differ, or count upwards, by chance."""

_PEOPLE = (
    "patient|patienten|paciente|pat|pt|subject|subj|usubj|participant|person|respondent|customer|cust|user|member|"
)
_PEOPLE += "student|employee|emp|passenger|donor|individual|animal|speaker|child"
_THINGS = (
    f"{_PEOPLE}|record|rec|case|sample|specimen|study|visit|encounter|admission|hadm|stay|chart|row|obs|observation|"
    "account|order|invoice|transaction|ticket|claim|loan|policy|item|product|device|image|file|client|hospital|site|doc|"
    "serial|accession|entry|unique|nhs|registration|reg|reference|ref|seq|sequence|sl|sr|s|id"
)
_CERTAIN = re.compile(
    rf"(.*_)?(id|ids|identifier|uuid|guid|uid|mrn|ssn|({_THINGS})id)(_?(no|nr|num|number|code|\d+))?|id_.*"
)
_NUMBERED = re.compile(
    rf"(.*_)?({_THINGS})_?(no|nr|nbr|num|number|nummer|code|key|ref|index|idx|#)|({_PEOPLE})(_?name)?|[pesc]id"
)
_POSSIBLE = re.compile(
    rf"{_THINGS}|(.*_)?(no|nr|nbr|num|number|code|key|barcode|#|n°|№)|index|idx|level_0|seqn|(n°|nr|no|num[eé]ro)_.*|"
    r".*(nummer|kennung|identifiant|identificador|номер|编号|番号|번호)|.*(?<!pa|ac|\wb|ip|lu|gr|ol|qu)(?<!^b)id"
)
_MEASURE = re.compile(r".|[a-z]_?\d+|.*(year|month|week|day|hour|minute|second|time|date|epoch|step|rank).*|(.*_)?age")
_PERSON = re.compile(rf"(.*_)?(({_PEOPLE})_?(id|no|nr|nbr|num|number|code|key|name|#)|mrn|ssn|pid)|(id_)?({_PEOPLE})")
_ALSO_QUANTITIES = ("pt", "pat", "emp", "employee", "member", "child")
"""Prothrombin time, patents and head counts."""
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0+)?")
_EPOCH = re.compile(r"1[0-9]{9}([0-9]{3})*")
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,' ][0-9]{3})+")
_CODE = re.compile(r"[^\W\d_]+[-_ /#]?\d[\w/-]*|(?=.*[a-f])[0-9a-f-]{16,}", re.IGNORECASE)


def is_identifier(sheet: Sheet, name: str) -> bool:
    """The less a column's name says, the more its values must look like an identifier's."""
    cells = sheet.columns[name]
    if _has_fractions(cells[:1000]):
        return False
    spellings, values = _spellings(sheet, name), set(cells) - {""}
    if name in _ALSO_QUANTITIES and all(map(_WHOLE.fullmatch, values)):
        return len(values) >= 10 and len(list(itertools.groupby(cells))) == len(values)  # each in one block of rows
    if any(map(_CERTAIN.fullmatch, spellings)):
        return len(values) > 2
    if any(map(_NUMBERED.fullmatch, spellings)) and len(values) >= 10:
        may_be_names = names_people(sheet, name) and name not in ("subject", "animal")  # those have kinds, too
        if may_be_names or all(any(map(str.isdigit, value)) for value in values):
            return len(values) >= len(cells) / 2 or names_people(sheet, name)
    if len(values) < max(10, 0.95 * len(cells)):
        return False
    if any(map(_POSSIBLE.fullmatch, spellings)):
        return all(map(_WHOLE.fullmatch, values)) or _are_codes(values)
    if len(values) < max(MANY_ROWS, len(cells)):
        return False
    is_r_index = sheet.headers.get(name) == "X" and all(cell == str(at) for at, cell in enumerate(cells, 1))
    return is_r_index or _are_codes(values) or (not _MEASURE.fullmatch(name) and _is_counter(cells))


def names_people(sheet: Sheet, name: str) -> bool:
    return any(map(_PERSON.fullmatch, _spellings(sheet, name)))


def shared_people(sheet: Sheet, names: Iterable[str], is_test: np.ndarray) -> list[str]:
    """A warning for each of the columns that shows one person on both sides of the split."""
    warnings = []
    for name in names:
        if names_people(sheet, name) and len(set(sheet.columns[name])) >= 10 and is_identifier(sheet, name):
            sides: tuple[set[str], set[str]] = (set(), set())
            for cell, side in zip(sheet.columns[name], is_test.tolist(), strict=True):
                sides[side].add(cell)
            if both := (sides[0] & sides[1]) - {""}:
                warnings.append(
                    f"Column {name} has {len(both):,} values with rows in both the training and the test split, "
                    f"which flatters the scores. Set dataset.group_column={name} to keep each on one side."
                )
    return warnings


def _spellings(sheet: Sheet, name: str) -> tuple[str, str]:
    """The name, and the name with the word boundaries that its capitals show: `ClaimID` is `claim_id`."""
    return name, column_name(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=ID)(?=[A-Z][a-z])", "_", sheet.headers.get(name, name)))


def _has_fractions(cells: Sequence[str]) -> bool:
    """A stray one is a typing error, and `100,001` is how a spreadsheet may show a whole number."""
    fractions = list(filter(_FRACTION.fullmatch, cells))
    return len(fractions) > sum(map(bool, cells)) / 20 and not all(map(_GROUPED.fullmatch, fractions))


def _are_codes(values: Iterable[str]) -> bool:
    return all(map(_CODE.fullmatch, values))


def _is_counter(cells: Sequence[str]) -> bool:
    """Whether distinct cells are whole numbers that fill nearly all of their range, or large ones in equal steps."""
    if not all(map(_WHOLE.fullmatch, cells)):
        return False
    numbers = [int(re.split("[.,]", cell)[0]) for cell in cells]
    is_even = min(numbers) >= 1000 and len(np.unique(np.diff(sorted(numbers)))) == 1
    return not _EPOCH.fullmatch(str(numbers[0])) and (is_even or max(numbers) - min(numbers) < 1.25 * len(numbers))
