"""Results as people read them. A missing number is a dash."""

from collections.abc import Mapping
from typing import Any


def title(row: Mapping[str, Any]) -> str:
    """A run's method, with what a reader must know before comparing it."""
    marks = " + replay" * bool(row["replay"]) + " (approximation)" * (row["fidelity"] == "approximation")
    return f"{row['method']}{marks}"


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def size(count: float | None) -> str:
    if count is None:
        return "–"
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count:.0f} B"
