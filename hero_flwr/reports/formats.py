"""Results as people read them. A missing number is a dash."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from hero_flwr.config import Config
from hero_flwr.config.base import fields

T = TypeVar("T")
_SCALES = {
    "B": {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
    "FLOP": {f"{prefix}FLOP": 1000**power for power, prefix in enumerate(["", *"kMGTPE"])},
    "s": {"s": 1, "min": 60, "h": 3600},
}


def title(row: Mapping[str, Any]) -> str:
    """A run's method, with what a reader must know before comparing it."""
    added_replay = bool(row["replay"] or row.get("replay_budget_bytes")) and not row.get("replay_method")
    marks = " + replay" * added_replay + " (approximation)" * (row["fidelity"] == "approximation")
    marks += f" + {re.sub(r'[^+]*:', '', row['mods'])}" if row.get("mods") else ""
    marks += f" ({row['adaptation']})" if row.get("adaptation") else ""
    return f"{row['method']}{marks}" + (f" [{row['conditions']}]" if row.get("conditions") else "")


def setting(key: str, value: Any) -> str:
    if key in ("model.name", "stream.partition", "stream.scenario"):
        return shown(value)
    if key in ("fingerprint", "stream.hash"):
        return f"{'data' if key == 'fingerprint' else 'stream'} {shown(value)[:8]}"
    return f"{key.removeprefix('stream.').removeprefix('method.')}={value_of(key, value)}"


def value_of(key: str, value: Any) -> str:
    """Some settings are written nowhere at their defaults."""
    return shown(_unwritten().get(key) if value is None else value)


@cache
def _unwritten() -> dict[str, Any]:
    return {key: field.default for key, field in fields(Config) if field.exclude_if and field.default != []}


def shown(value: Any) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def size(count: float | None) -> str:
    if count is None:
        return "–"
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count:.0f} B"


def scale(amount: float, unit: str) -> tuple[str, float]:
    """The multiple of `unit` that suits this amount: its name and its size."""
    fitting = [(name, size) for name, size in _SCALES[unit].items() if size <= max(1, abs(amount))]
    return fitting[-1]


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
