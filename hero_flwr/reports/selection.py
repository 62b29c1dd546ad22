"""Which rows a name in the tables file means."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from hero_flwr.reports import formats
from hero_flwr.reports.studies import Row, differing

_MARKS = re.compile(r" \((approximation|upper bound)\)")


def parts(name: str) -> tuple[str, dict[str, str]]:
    """`fedprox [mu=0.1]` as a method and settings. A value without a key is a model, as in a row's label."""
    head, inside = found.groups() if (found := re.fullmatch(r"(.+?)\s*\[(.+)\]", name)) else (name, "")
    pairs = (item.partition("=") for item in inside.split(",") if item.strip())
    settings = {key.strip() if sign else "model.name": (value if sign else key).strip() for key, sign, value in pairs}
    return unmarked(head), settings


def unmarked(title: str) -> str:
    return _MARKS.sub("", title)


def full_key(row: Row, key: str) -> str:
    return key if key in row.keys or "." in key else f"method.{key}"


def matches(name: str, row: Row) -> bool:
    if name in (row.card["name"], row.title):
        return True
    head, settings = parts(name)
    return head in (row.card["name"], unmarked(row.title)) and all(
        (key := full_key(row, short)) in row.keys and _is_same(key, row.keys[key], value)
        for short, value in settings.items()
    )


def closest(names: Iterable[str], row: Row) -> str | None:
    """Of the names that mean this row, the one that says most about it."""

    def detail(name: str) -> tuple[int, bool]:
        head, settings = parts(name)
        return len(settings), head != row.card["name"]

    return max((name for name in names if matches(name, row)), key=detail, default=None)


def full_methods(variants: Sequence[Row]) -> list[Row]:
    """The variants that look least like an ablation: with the fewest settings changed by hand, then switched off."""
    keys = differing([row.keys for row in variants])

    def changes(row: Row) -> tuple[int, int]:
        sources = row.card.get("hyperparameters", {})
        by_hand = sum(sources.get(key, {}).get("source") == "set for this run" for key in keys)
        return by_hand, sum(not row.keys.get(key) for key in keys)

    return [row for row in variants if changes(row) == min(map(changes, variants))]


def _is_same(key: str, value: Any, text: str) -> bool:
    with suppress(ValueError):
        if isinstance(value, int | float):
            return value == float(text)
    return text in (formats.shown(value), formats.value_of(key, value))
