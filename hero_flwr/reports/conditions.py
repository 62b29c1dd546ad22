"""The settings that put any method under a condition. A key that is absent is off."""

from collections.abc import Mapping
from typing import Any

from hero_flwr.config.transfer import CONDITIONS
from hero_flwr.reports import formats

SECTIONS = tuple(f"{section}." for section in CONDITIONS)
BOUNDS = ("privacy.clip", "privacy.mean_clip", "privacy.sum_range")
"""These fit the size of what a method sends, so methods under one condition may differ in them."""
NONE = "no condition"


def is_condition(key: str) -> bool:
    return key.startswith(SECTIONS) and key not in BOUNDS


def of(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if is_condition(key) and value is not None}


def parts(keys: Mapping[str, Any]) -> list[str]:
    found = of(keys).items()
    return [formats.setting(key, "+".join(map(formats.shown, v)) if isinstance(v, list) else v) for key, v in found]


def label(keys: Mapping[str, Any]) -> str:
    """The conditions among flat settings, such as `codec.up=int8, privacy.epsilon=4`. Empty if all are off."""
    return ", ".join(parts(keys))
