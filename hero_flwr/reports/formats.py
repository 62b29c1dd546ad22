"""Results as people read them. A missing number is a dash."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def title(row: Mapping[str, Any]) -> str:
    """A run's method, with what a reader must know before comparing it."""
    added_replay = bool(row["replay"]) and not row.get("replay_method")
    marks = " + replay" * added_replay + " (approximation)" * (row["fidelity"] == "approximation")
    marks += f" + {re.sub(r'[^+]*:', '', row['mods'])}" if row.get("mods") else ""
    return f"{row['method']}{marks}" + (f" ({row['adaptation']})" if row.get("adaptation") else "")


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def size(count: float | None) -> str:
    if count is None:
        return "–"
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count:.0f} B"


def score_names(metric: str) -> dict[str, str]:
    """What the columns of results.csv are called for a run's metric."""
    if metric == "accuracy":
        return {"afa": "AFA", "af": "AF", "b10": "B10", "accuracy": "Accuracy"}
    name = metric.upper()
    return {"afa": name, "af": "Forgetting", "b10": "B10", "accuracy": name}


def natural(text: str) -> list[tuple[str, float]]:
    """A sorting key that puts 5 before 15."""
    return [(words, float(digits or 0)) for words, digits in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", text)]


def evenly(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """`items` in as few parts as hold at most `most` each, of about one size."""
    size = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]
