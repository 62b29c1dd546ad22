"""Names of classes, clients and domains, numbered in the same order on every machine."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def natural_sorted(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted whatever their case, with `site2` before `site10`."""
    distinct = set(names)
    if all(map(_NUMBER.fullmatch, distinct)):
        return sorted(distinct, key=lambda name: (float(name), name))
    return sorted(distinct, key=natural_key)


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    parts = enumerate(re.split(r"([0-9]+)", name.casefold()))
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in parts], name


def trimmed(name: str) -> str:
    """The name less the differences that cannot be seen: kinds of space, and é as one character or two."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", name)).strip()


def plain(text: str) -> str:
    """A form in which `Female`, `ｆｅｍａｌｅ` and `female.` are the same."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.rstrip(".") or words


def numbered(values: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """An id for each value, and the name of each id."""
    names = natural_sorted(values)
    ids = {name: number for number, name in enumerate(names)}
    return np.array([ids[value] for value in values], np.int64), names
